title: SSH-Patator - over 40 flows in 5m, port 22 (base 1)
id: 21ca8aff-a6fa-51e4-ae1e-ae327b01eeed
status: experimental
description: Selects events for the correlation in this file, and raises no alert of its own.
date: 2027-01-05
name: base_21ca8affa6fa
logsource:
  category: netflow
  product: cicflowmeter
detection:
  selection:
    Dst_Port: 22
  condition: selection
level: informational
---
title: SSH-Patator - over 40 flows in 5m, port 22
id: f6b539bd-8d95-5f1f-bdcf-673bb61b8c1c
status: experimental
description: Detects one source and destination with more than 40 flows in 5 minutes, counting flows to port 22, as learned from SSH-Patator events.
date: 2027-01-05
tags:
  - attack.credential-access
  - attack.t1110.001
correlation:
  type: event_count
  rules:
    - base_21ca8affa6fa
  group-by:
    - Src_IP
    - Dst_IP
  timespan: 5m
  condition:
    gt: 40
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: SSH-Patator
  nature: behaviour
  method: behaviour
  windows: overlapping
  training_cases: 2073
  checksum: '7eb90938'
  examples:
    must_hit:
      - {events: [{Dst_Port: 22}], repeat: 41}
    must_not_hit:
      - {events: [{Dst_Port: 22}], repeat: 40}
      - {events: [{Dst_Port: 22}], repeat: 41, every: 5m}
      - {events: [{Dst_Port: 23}], repeat: 41}
