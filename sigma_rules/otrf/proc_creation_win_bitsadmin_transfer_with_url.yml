title: Bitsadmin.EXE Transfer With URL
id: 8cf54df4-071d-5661-914e-dc5e86423b5b
status: experimental
description: Detects bitsadmin.exe being run with the switch /transfer and a URL.
author: rulegen
date: 2027-01-05
logsource:
  category: process_creation
  product: windows
detection:
  selection_img:
    - Image|endswith: '\bitsadmin.exe'
    - OriginalFileName: 'bitsadmin.exe'
  selection_cli_transfer:
    CommandLine|contains|windash: ' -transfer'
  selection_url:
    CommandLine|contains:
      - 'http://'
      - 'https://'
      - 'ftp://'
  condition: all of selection_*
falsepositives:
  - Administrators, scripts or installers that use bitsadmin.exe in the same way
level: high
rulegen:
  method: recording
  training_cases: 1
  nature: behaviour
  kept:
    - 'The program bitsadmin.exe, also if it is renamed, the switch /transfer and a URL: without that, it is another action.'
  dropped:
    - 'Names and values that the operator chose; the URL''s host and path; the names of the operator''s files and folders: the next attack can differ in these.'
    - 'The switch /Download, a .ps1 file and a folder that users can write to: the baseline stays out without them, and each further test lets a variant pass.'
  examples:
    must_hit:
      - {Image: 'C:\Windows\System32\bitsadmin.exe', CommandLine: 'bitsadmin.exe -transfer http://example.org/a example'}
      - {OriginalFileName: 'bitsadmin.exe', Image: 'C:\Users\Public\renamed.exe', CommandLine: 'renamed.exe ftp://example.org/a /transfer example'}
    must_not_hit:
      - {Image: 'C:\Windows\System32\bitsadmin.exe', CommandLine: 'bitsadmin.exe -transfer report.txt example'}
      - {Image: 'C:\Windows\System32\bitsadmin.exe', CommandLine: 'bitsadmin.exe http://example.org/a example'}
