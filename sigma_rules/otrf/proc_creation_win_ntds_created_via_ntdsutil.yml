title: Ntds Created Via Ntdsutil.EXE
id: 6a96c460-6ed9-583b-832f-5e808580f16d
status: experimental
description: Detects ntdsutil.exe being run with the command "ntds create full".
author: rulegen
date: 2027-01-05
logsource:
  category: process_creation
  product: windows
detection:
  selection_img:
    - Image|endswith: '\ntdsutil.exe'
    - OriginalFileName: 'ntdsutil.exe'
  selection_cli:
    CommandLine|contains|all:
      - ' ntds'
      - 'create'
      - ' full'
  condition: all of selection_*
falsepositives:
  - Administrators, scripts or installers that use ntdsutil.exe in the same way
level: medium
rulegen:
  method: recording
  training_cases: 1
  nature: behaviour
  kept:
    - 'The program ntdsutil.exe, also if it is renamed and the command "ntds create full": without that, it is another action.'
  dropped:
    - 'Names and values that the operator chose; the names of the operator''s files and folders: the next attack can differ in these.'
    - 'A folder that users can write to: the baseline stays out without them, and each further test lets a variant pass.'
  examples:
    must_hit:
      - {Image: 'C:\Windows\System32\ntdsutil.exe', CommandLine: 'ntdsutil.exe ntds create full example'}
      - {OriginalFileName: 'ntdsutil.exe', Image: 'C:\Users\Public\renamed.exe', CommandLine: 'renamed.exe full create ntds example'}
    must_not_hit:
      - {Image: 'C:\Windows\System32\ntdsutil.exe', CommandLine: 'ntdsutil.exe ntds create other example'}
      - {Image: 'C:\Windows\System32\ntdsutil.exe', CommandLine: 'ntdsutil.exe ntds list full example'}
      - {Image: 'C:\Windows\System32\ntdsutil.exe', CommandLine: 'ntdsutil.exe other create full example'}
