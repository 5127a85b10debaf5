title: SAM Or SECURITY Hive Saved Via Reg.EXE
id: ce393ce6-a174-52a5-9ac3-60b22ab235c9
status: experimental
description: Detects reg.exe being run with the command "save" and the SAM or SECURITY hive.
author: rulegen
date: 2027-01-05
logsource:
  category: process_creation
  product: windows
detection:
  selection_img:
    - Image|endswith: '\reg.exe'
    - OriginalFileName: 'reg.exe'
  selection_cli:
    CommandLine|contains:
      - ' save'
      - ' export'
  selection_key:
    CommandLine|contains:
      - 'HKLM\SAM'
      - 'HKEY_LOCAL_MACHINE\SAM'
      - 'HKLM\SECURITY'
      - 'HKEY_LOCAL_MACHINE\SECURITY'
  condition: all of selection_*
falsepositives:
  - Administrators, scripts or installers that use reg.exe in the same way
level: high
rulegen:
  method: recording
  training_cases: 1
  nature: behaviour
  kept:
    - 'The program reg.exe, also if it is renamed, the command "save", and the SAM or SECURITY hive: without that, it is another action.'
  dropped:
    - 'The name of the output: the next attack can differ in these.'
  examples:
    must_hit:
      - {Image: 'C:\Windows\System32\reg.exe', CommandLine: 'reg.exe save HKLM\SAM example'}
      - {OriginalFileName: 'reg.exe', Image: 'C:\Users\Public\renamed.exe', CommandLine: 'renamed.exe HKEY_LOCAL_MACHINE\SECURITY export example'}
    must_not_hit:
      - {Image: 'C:\Windows\System32\reg.exe', CommandLine: 'reg.exe save HKCU\Software\Example example'}
      - {Image: 'C:\Windows\System32\reg.exe', CommandLine: 'reg.exe list HKLM\SAM example'}
