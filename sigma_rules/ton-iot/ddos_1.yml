title: DDoS - duration up to 8.7 ms, 63 to 112 client bytes
id: 2d8a6ac2-a044-5173-a314-69e15703770d
status: experimental
description: Detects flows with duration of at most 8.7 ms, 63 to 112 bytes sent by the client and 43 to 109 bytes sent by the server, as learned from ddos events.
date: 2027-01-02
tags:
  - attack.impact
  - attack.t1498
logsource:
  product: zeek
  service: conn
detection:
  selection:
    duration|lte: 0.0087
    src_ip_bytes|gt: 62
    src_ip_bytes|lte: 112
    dst_ip_bytes|gt: 42
    dst_ip_bytes|lte: 109
  condition: selection
fields:
  - duration
  - src_ip_bytes
  - dst_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: ddos
  method: search
  training_cases: 5183
  checksum: '18d1e156'
  examples:
    must_hit:
      - {duration: 0.0087, src_ip_bytes: 63, dst_ip_bytes: 43}
      - {duration: 0.0087, src_ip_bytes: 112, dst_ip_bytes: 109}
    must_not_hit:
      - {duration: 0.0088, src_ip_bytes: 63, dst_ip_bytes: 43}
      - {duration: 0.0087, src_ip_bytes: 62, dst_ip_bytes: 43}
      - {duration: 0.0087, src_ip_bytes: 113, dst_ip_bytes: 43}
      - {duration: 0.0087, src_ip_bytes: 63, dst_ip_bytes: 42}
      - {duration: 0.0087, src_ip_bytes: 63, dst_ip_bytes: 110}
