title: DDoS or DoS - 43 to 109 server bytes, duration up to 8.7 ms, 63 to 112 client bytes
id: 2d8a6ac2-a044-5173-a314-69e15703770d
status: experimental
description: Detects flows with 43 to 109 bytes sent by the server, duration of at most 8.7 ms and 63 to 112 bytes sent by the client, as learned from ddos and dos events.
date: 2027-01-05
tags:
  - attack.impact
  - attack.t1498
logsource:
  product: zeek
  service: conn
detection:
  selection:
    dst_ip_bytes|gt: 42
    dst_ip_bytes|lte: 109
    duration|lte: 0.0087
    src_ip_bytes|gt: 62
    src_ip_bytes|lte: 112
  condition: selection
fields:
  - dst_ip_bytes
  - duration
  - src_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: ddos
  also_catches:
    - dos
  nature: indicator
  method: search
  training_cases: 5183
  checksum: '18d1e156'
  examples:
    must_hit:
      - {dst_ip_bytes: 43, duration: 0.0087, src_ip_bytes: 63}
      - {dst_ip_bytes: 109, duration: 0.0087, src_ip_bytes: 112}
    must_not_hit:
      - {dst_ip_bytes: 42, duration: 0.0087, src_ip_bytes: 63}
      - {dst_ip_bytes: 110, duration: 0.0087, src_ip_bytes: 63}
      - {dst_ip_bytes: 43, duration: 0.0088, src_ip_bytes: 63}
      - {dst_ip_bytes: 43, duration: 0.0087, src_ip_bytes: 62}
      - {dst_ip_bytes: 43, duration: 0.0087, src_ip_bytes: 113}
