title: Interpreter Spawned By Fodhelper.EXE
id: 9efadc2d-8949-521c-bd43-b36c4723bb43
status: experimental
description: Detects fodhelper.exe starting an interpreter.
author: rulegen
date: 2027-01-05
logsource:
  category: process_creation
  product: windows
detection:
  selection_parent:
    ParentImage|endswith: '\fodhelper.exe'
  selection_img:
    Image|endswith:
      - '\cmd.exe'
      - '\powershell.exe'
      - '\pwsh.exe'
      - '\wscript.exe'
      - '\cscript.exe'
      - '\mshta.exe'
      - '\rundll32.exe'
      - '\regsvr32.exe'
  condition: all of selection_*
falsepositives:
  - Software or management scripts that start programs through fodhelper.exe
level: medium
rulegen:
  method: recording
  training_cases: 1
  nature: behaviour
  kept:
    - 'The parent fodhelper.exe and an interpreter: without that, it is another action.'
  dropped:
    - 'What the child is told to do: the next attack can differ in these.'
  examples:
    must_hit:
      - {ParentImage: 'C:\Windows\System32\fodhelper.exe', Image: 'C:\Windows\System32\cmd.exe'}
      - {ParentImage: 'C:\Windows\System32\fodhelper.exe', Image: 'C:\Windows\System32\regsvr32.exe'}
    must_not_hit:
      - {ParentImage: 'C:\Windows\System32\fodhelper.exe', Image: 'C:\Windows\System32\conhost.exe'}
      - {ParentImage: 'C:\Windows\System32\svchost.exe', Image: 'C:\Windows\System32\cmd.exe'}
