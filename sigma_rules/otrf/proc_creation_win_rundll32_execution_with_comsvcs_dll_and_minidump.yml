title: Rundll32.EXE Execution With Comsvcs.dll And MiniDump
id: 0f4354bd-c685-5904-a40c-15b5494384b7
status: experimental
description: Detects rundll32.exe being run with the system file comsvcs.dll and the function MiniDump, by name or by number.
author: rulegen
date: 2027-01-05
logsource:
  category: process_creation
  product: windows
detection:
  selection_img:
    - Image|endswith: '\rundll32.exe'
    - OriginalFileName: 'RUNDLL32.EXE'
  selection_cli:
    CommandLine|contains: 'comsvcs'
  selection_function:
    CommandLine|contains:
      - 'MiniDump'
      - '#'
  condition: all of selection_*
falsepositives:
  - Administrators, scripts or installers that use rundll32.exe in the same way
level: high
rulegen:
  method: recording
  training_cases: 1
  nature: behaviour
  kept:
    - 'The program rundll32.exe, also if it is renamed, the system file comsvcs.dll, and the function MiniDump, by name or by number: without that, it is another action.'
  dropped:
    - 'Names and values that the operator chose; the names of the operator''s files and folders: the next attack can differ in these.'
    - 'The argument full, a folder that users can write to and a .dmp file: the baseline stays out without them, and each further test lets a variant pass.'
  examples:
    must_hit:
      - {Image: 'C:\Windows\System32\rundll32.exe', CommandLine: 'rundll32.exe comsvcs MiniDump example'}
      - {OriginalFileName: 'RUNDLL32.EXE', Image: 'C:\Users\Public\renamed.exe', CommandLine: 'renamed.exe # comsvcs example'}
    must_not_hit:
      - {Image: 'C:\Windows\System32\rundll32.exe', CommandLine: 'rundll32.exe comsvcs Control_RunDLL example'}
      - {Image: 'C:\Windows\System32\rundll32.exe', CommandLine: 'rundll32.exe other MiniDump example'}
