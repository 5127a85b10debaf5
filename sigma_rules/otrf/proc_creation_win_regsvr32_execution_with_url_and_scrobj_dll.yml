title: Regsvr32.EXE Execution With URL And Scrobj.dll
id: b48ae122-310c-55f3-9e85-ef725db6f920
status: experimental
description: Detects regsvr32.exe being run with a URL and the system file scrobj.dll.
author: rulegen
date: 2027-01-05
logsource:
  category: process_creation
  product: windows
detection:
  selection_img:
    - Image|endswith: '\regsvr32.exe'
    - OriginalFileName: 'REGSVR32.EXE'
  selection_url:
    CommandLine|contains:
      - 'http://'
      - 'https://'
      - 'ftp://'
  selection_cli:
    CommandLine|contains: 'scrobj'
  condition: all of selection_*
falsepositives:
  - Administrators, scripts or installers that use regsvr32.exe in the same way
level: high
rulegen:
  method: recording
  training_cases: 1
  nature: behaviour
  kept:
    - 'The program regsvr32.exe, also if it is renamed, a URL and the system file scrobj.dll: without that, it is another action.'
  dropped:
    - 'The URL''s host and path: the next attack can differ in these.'
    - 'The switches /i, /s, /n and /u: the baseline stays out without them, and each further test lets a variant pass.'
  examples:
    must_hit:
      - {Image: 'C:\Windows\System32\regsvr32.exe', CommandLine: 'regsvr32.exe http://example.org/a scrobj example'}
      - {OriginalFileName: 'REGSVR32.EXE', Image: 'C:\Users\Public\renamed.exe', CommandLine: 'renamed.exe scrobj ftp://example.org/a example'}
    must_not_hit:
      - {Image: 'C:\Windows\System32\regsvr32.exe', CommandLine: 'regsvr32.exe http://example.org/a other example'}
      - {Image: 'C:\Windows\System32\regsvr32.exe', CommandLine: 'regsvr32.exe report.txt scrobj example'}
