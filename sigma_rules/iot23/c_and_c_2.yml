title: C&C - port 6667, TCP
id: 7dace361-341d-57fe-9006-f731f97cff08
status: experimental
description: Detects TCP flows to port 6667, as learned from C&C events.
date: 2027-01-05
tags:
  - attack.command-and-control
logsource:
  product: zeek
  service: conn
detection:
  selection:
    proto: 'tcp'
    id.resp_p: 6667
  condition: selection
fields:
  - proto
  - id.resp_p
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: C&C
  nature: indicator
  method: search
  training_cases: 4694
  checksum: '08b3f4c3'
  examples:
    must_hit:
      - {proto: 'tcp', id.resp_p: 6667}
    must_not_hit:
      - {proto: 'other', id.resp_p: 6667}
      - {proto: 'tcp', id.resp_p: 6668}
