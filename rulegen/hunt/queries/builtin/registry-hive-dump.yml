title: A registry hive with credentials is saved to a file
description: A process is told to save or export the SAM or SECURITY hive, which hold password hashes and LSA secrets.
attack: [T1003.002, T1003.004]
actor: saver
within: 10m

nodes:
  parent: process
  saver:
    type: process
    command:
      - '* save *HK*\sam*'
      - '* save *HK*\security*'
      - '* export *HKLM\sam*'
      - '* export *HKLM\security*'
    not_program: [cmd.exe, psexec*]  # these only pass the command on
  copy: file

steps:
  is started to save the hive:
    need: required
    do: parent start saver
    via: 0
  writes the copy:
    need: optional
    do: saver write copy
    via: 0
