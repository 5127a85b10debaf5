title: DDoS - 91 to 190 client bytes, at least 2 server packets
id: 75acc88f-dc41-5d1e-a260-838a4ae82431
status: experimental
description: Detects flows with 91 to 190 bytes sent by the client, at least 2 packets sent by the server and 96 to 130 bytes sent by the server, as learned from ddos events.
date: 2027-01-02
tags:
  - attack.impact
  - attack.t1498
logsource:
  product: zeek
  service: conn
detection:
  selection:
    src_ip_bytes|gt: 90
    src_ip_bytes|lte: 190
    dst_pkts|gt: 1
    dst_ip_bytes|gt: 95
    dst_ip_bytes|lte: 130
  condition: selection
fields:
  - src_ip_bytes
  - dst_pkts
  - dst_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: ddos
  method: search
  training_cases: 3059
