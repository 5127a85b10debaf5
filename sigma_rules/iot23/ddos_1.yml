title: DDoS - over 500 flows in 5m, TCP (base 1)
id: f5b772c9-3aac-509d-8ff5-516322107434
status: experimental
description: Selects events for the correlation in this file, and raises no alert of its own.
date: 2027-01-05
name: base_f5b772c93aac
logsource:
  product: zeek
  service: conn
detection:
  selection:
    proto: 'tcp'
  condition: selection
level: informational
---
title: DDoS - over 500 flows in 5m, TCP
id: 28270816-6db5-50cf-8eb8-dfaf7273c1ef
status: experimental
description: Detects one source and destination with more than 500 flows in 5 minutes, counting TCP flows, as learned from DDoS events.
date: 2027-01-05
tags:
  - attack.impact
  - attack.t1498
correlation:
  type: event_count
  rules:
    - base_f5b772c93aac
  group-by:
    - id.orig_h
    - id.resp_h
  timespan: 5m
  condition:
    gt: 500
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: DDoS
  nature: behaviour
  method: behaviour
  windows: overlapping
  training_cases: 10076
  checksum: 'b1d35a59'
  examples:
    must_hit:
      - {events: [{proto: 'tcp'}], repeat: 501}
    must_not_hit:
      - {events: [{proto: 'tcp'}], repeat: 500}
      - {events: [{proto: 'tcp'}], repeat: 501, every: 5m}
      - {events: [{proto: 'other'}], repeat: 501}
