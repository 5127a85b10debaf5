title: DDoS - duration over 18.2 seconds, 103 to 525 client bytes
id: 4492c5e7-d5f0-5614-8e93-d0871ed14a4a
status: experimental
description: Detects flows with duration above 18.2 seconds, 103 to 525 bytes sent by the client and 59 to 500 bytes sent by the server, as learned from ddos events.
date: 2027-01-02
tags:
  - attack.impact
  - attack.t1498
logsource:
  product: zeek
  service: conn
detection:
  selection:
    duration|gt: 18.2
    src_ip_bytes|gt: 102
    src_ip_bytes|lte: 525
    dst_ip_bytes|gt: 58
    dst_ip_bytes|lte: 500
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
  training_cases: 3282
  checksum: '5cc2d175'
  examples:
    must_hit:
      - {duration: 18.3, src_ip_bytes: 103, dst_ip_bytes: 59}
      - {duration: 18.3, src_ip_bytes: 525, dst_ip_bytes: 500}
    must_not_hit:
      - {duration: 18.2, src_ip_bytes: 103, dst_ip_bytes: 59}
      - {duration: 18.3, src_ip_bytes: 102, dst_ip_bytes: 59}
      - {duration: 18.3, src_ip_bytes: 526, dst_ip_bytes: 59}
      - {duration: 18.3, src_ip_bytes: 103, dst_ip_bytes: 58}
      - {duration: 18.3, src_ip_bytes: 103, dst_ip_bytes: 501}
