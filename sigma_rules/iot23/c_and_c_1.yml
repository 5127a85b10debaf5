title: C&C - over 30 flows in 1h, service irc (base 1)
id: b6d61bc4-27a1-51fd-a35b-1e8ec40c3ce5
status: experimental
description: Selects events for the correlation in this file, and raises no alert of its own.
date: 2027-01-05
name: base_b6d61bc427a1
logsource:
  product: zeek
  service: conn
detection:
  selection:
    service: 'irc'
  condition: selection
level: informational
---
title: C&C - over 30 flows in 1h, service irc
id: 2415da86-dea1-5d78-b56a-960488d311ed
status: experimental
description: Detects one source and destination with more than 30 flows in 1 hour, counting flows with service irc, as learned from C&C events.
date: 2027-01-05
tags:
  - attack.command-and-control
correlation:
  type: event_count
  rules:
    - base_b6d61bc427a1
  group-by:
    - id.orig_h
    - id.resp_h
  timespan: 1h
  condition:
    gt: 30
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: C&C
  nature: behaviour
  method: behaviour
  windows: overlapping
  training_cases: 1235
  checksum: 'd3ff86ae'
  examples:
    must_hit:
      - {events: [{service: 'irc'}], repeat: 31}
    must_not_hit:
      - {events: [{service: 'irc'}], repeat: 30}
      - {events: [{service: 'irc'}], repeat: 31, every: 1h}
      - {events: [{service: 'other'}], repeat: 31}
