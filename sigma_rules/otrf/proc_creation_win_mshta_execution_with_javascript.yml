title: Mshta.EXE Execution With Javascript
id: f5d76feb-ff1b-52a9-ba24-99934470e05a
status: experimental
description: Detects mshta.exe being run with an inline script.
author: rulegen
date: 2027-01-05
logsource:
  category: process_creation
  product: windows
detection:
  selection_img:
    - Image|endswith: '\mshta.exe'
    - OriginalFileName: 'MSHTA.EXE'
  selection_handler:
    CommandLine|contains:
      - 'javascript:'
      - 'vbscript:'
  condition: all of selection_*
falsepositives:
  - Administrators, scripts or installers that use mshta.exe in the same way
level: high
rulegen:
  method: recording
  training_cases: 1
  nature: behaviour
  kept:
    - 'The program mshta.exe, also if it is renamed and an inline script: without that, it is another action.'
  dropped:
    - 'What the handler is given: the next attack can differ in these.'
  examples:
    must_hit:
      - {Image: 'C:\Windows\System32\mshta.exe', CommandLine: 'mshta.exe javascript:a example'}
      - {OriginalFileName: 'MSHTA.EXE', Image: 'C:\Users\Public\renamed.exe', CommandLine: 'renamed.exe vbscript:a example'}
    must_not_hit:
      - {Image: 'C:\Windows\System32\mshta.exe', CommandLine: 'mshta.exe other example'}
