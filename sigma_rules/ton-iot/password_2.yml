title: Password - service ftp, TCP
id: 6520fd1c-66e1-530e-8804-94c2f603db18
status: experimental
description: Detects TCP flows with service ftp, as learned from password events.
date: 2027-01-05
logsource:
  product: zeek
  service: conn
detection:
  selection:
    proto: 'tcp'
    service: 'ftp'
  condition: selection
fields:
  - proto
  - service
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: password
  nature: indicator
  method: search
  training_cases: 751
  checksum: 'abb2ca81'
  examples:
    must_hit:
      - {proto: 'tcp', service: 'ftp'}
    must_not_hit:
      - {proto: 'other', service: 'ftp'}
      - {proto: 'tcp', service: 'other'}
