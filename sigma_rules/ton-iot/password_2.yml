title: Password - service ftp
id: 877e2798-090e-5c8e-8cb7-eaa58835bc8d
status: experimental
description: Detects flows with service ftp, as learned from password events.
date: 2027-01-02
logsource:
  product: zeek
  service: conn
detection:
  selection:
    service: 'ftp'
  condition: selection
fields:
  - service
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: password
  method: search
  training_cases: 751
  checksum: 'd4753cfc'
  examples:
    must_hit:
      - {service: 'ftp'}
    must_not_hit:
      - {service: 'other'}
