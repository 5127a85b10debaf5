title: DDoS - duration up to 8.7 ms, 60 to 112 client bytes
id: 5cc4cffa-845a-5c94-b317-7c0e080e7f10
status: experimental
description: Detects flows with duration of at most 8.7 ms, 60 to 112 bytes sent by the client and 43 to 100 bytes sent by the server, as learned from ddos events.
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
    src_ip_bytes|gt: 59
    src_ip_bytes|lte: 112
    dst_ip_bytes|gt: 42
    dst_ip_bytes|lte: 100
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
  training_cases: 4995
  checksum: 'b3db2a22'
  examples:
    must_hit:
      - {duration: 0.0087, src_ip_bytes: 60, dst_ip_bytes: 43}
      - {duration: 0.0087, src_ip_bytes: 112, dst_ip_bytes: 100}
    must_not_hit:
      - {duration: 0.0088, src_ip_bytes: 60, dst_ip_bytes: 43}
      - {duration: 0.0087, src_ip_bytes: 59, dst_ip_bytes: 43}
      - {duration: 0.0087, src_ip_bytes: 113, dst_ip_bytes: 43}
      - {duration: 0.0087, src_ip_bytes: 60, dst_ip_bytes: 42}
      - {duration: 0.0087, src_ip_bytes: 60, dst_ip_bytes: 101}
