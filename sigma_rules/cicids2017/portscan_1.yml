title: Portscan - over 50 distinct destination ports in 1h (base 1)
id: 7a05e3da-4b52-5f36-96a2-b8ec96d4c90a
status: experimental
description: Selects events for the correlation in this file, and raises no alert of its own.
date: 2027-01-05
name: base_7a05e3da4b52
logsource:
  category: netflow
  product: cicflowmeter
detection:
  selection:
    Src_IP|exists: true
  condition: selection
level: informational
---
title: Portscan - over 50 distinct destination ports in 1h
id: a2004e25-9931-5d00-bdeb-155f396e88dc
status: experimental
description: Detects one source and destination with more than 50 distinct destination ports in 1 hour, as learned from Portscan events.
date: 2027-01-05
tags:
  - attack.discovery
  - attack.t1046
correlation:
  type: value_count
  rules:
    - base_7a05e3da4b52
  group-by:
    - Src_IP
    - Dst_IP
  timespan: 1h
  condition:
    gt: 50
    field: Dst_Port
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: Portscan
  nature: behaviour
  method: behaviour
  windows: overlapping
  training_cases: 3497
  checksum: '4308974a'
  examples:
    must_hit:
      - {events: [{}], repeat: 51}
    must_not_hit:
      - {events: [{}], repeat: 50}
      - {events: [{}], repeat: 51, every: 1h}
