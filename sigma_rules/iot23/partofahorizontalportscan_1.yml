title: PartOfAHorizontalPortScan - port 63798, TCP
id: a8003d62-dd9b-56bd-aab4-70de4d005b40
status: experimental
description: Detects TCP flows to port 63798, as learned from PartOfAHorizontalPortScan events.
date: 2027-01-05
tags:
  - attack.discovery
  - attack.t1046
logsource:
  product: zeek
  service: conn
detection:
  selection:
    proto: 'tcp'
    id.resp_p: 63798
  condition: selection
fields:
  - proto
  - id.resp_p
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: PartOfAHorizontalPortScan
  nature: indicator
  method: search
  training_cases: 85
  checksum: '76d1cb13'
  examples:
    must_hit:
      - {proto: 'tcp', id.resp_p: 63798}
    must_not_hit:
      - {proto: 'other', id.resp_p: 63798}
      - {proto: 'tcp', id.resp_p: 63799}
