title: Ransomware - duration up to 2 microseconds, at most 1 client packet
id: c4947ade-caac-5b1b-aa7a-4b1f4e02f687
status: experimental
description: Detects TCP flows with duration of at most 2 microseconds, at most 1 packet sent by the client, more than 130 bytes sent by the client and no packets sent by the server, as learned from ransomware events.
date: 2027-01-02
tags:
  - attack.impact
  - attack.t1486
logsource:
  product: zeek
  service: conn
detection:
  selection:
    proto: 'tcp'
    duration|lte: 0.000002
    src_pkts|lte: 1
    src_ip_bytes|gt: 130
    dst_pkts|lte: 0
  condition: selection
fields:
  - proto
  - duration
  - src_pkts
  - src_ip_bytes
  - dst_pkts
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: ransomware
  method: search
  training_cases: 728
