title: The Active Directory database is copied
description: >
  A process other than the directory service writes a copy of the database that holds every password hash of the domain.
attack: T1003.003
actor: copier
within: 10m

nodes:
  parent: process
  copier: {type: process, not_name: lsass.exe}
  database: {type: file, name: ['ntds.dit', '*/Active Directory/*.dit']}
  hive: {type: file, name: [system, security]}

steps:
  writes a copy of the database:
    need: required
    do: copier write|rename database
    via: 0
  saves the hive that holds its key:
    need: optional
    weight: 2
    do: copier write hive
  is started for the purpose:
    need: optional
    do: parent start copier
    via: 0
    before: writes a copy of the database
