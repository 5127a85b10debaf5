title: WMIC.EXE Execution With FORMAT And URL
id: e5720bd6-1b5c-5c78-a5e8-0f089e2db749
status: experimental
description: Detects WMIC.exe being run with the switch /FORMAT and a URL.
author: rulegen
date: 2027-01-05
logsource:
  category: process_creation
  product: windows
detection:
  selection_img:
    - Image|endswith: '\wmic.exe'
    - OriginalFileName: 'wmic.exe'
  selection_cli_format:
    CommandLine|contains|windash: ' -FORMAT'
  selection_url:
    CommandLine|contains:
      - 'http://'
      - 'https://'
      - 'ftp://'
  condition: all of selection_*
falsepositives:
  - Administrators, scripts or installers that use WMIC.exe in the same way
level: high
rulegen:
  method: recording
  training_cases: 1
  nature: behaviour
  kept:
    - 'The program WMIC.exe, also if it is renamed, the switch /FORMAT and a URL: without that, it is another action.'
  dropped:
    - 'The URL''s host and path: the next attack can differ in these.'
    - 'The command "process list": the baseline stays out without them, and each further test lets a variant pass.'
  examples:
    must_hit:
      - {Image: 'C:\Windows\System32\wmic.exe', CommandLine: 'wmic.exe -FORMAT http://example.org/a example'}
      - {OriginalFileName: 'wmic.exe', Image: 'C:\Users\Public\renamed.exe', CommandLine: 'renamed.exe ftp://example.org/a /FORMAT example'}
    must_not_hit:
      - {Image: 'C:\Windows\System32\wmic.exe', CommandLine: 'wmic.exe -FORMAT report.txt example'}
      - {Image: 'C:\Windows\System32\wmic.exe', CommandLine: 'wmic.exe http://example.org/a example'}
