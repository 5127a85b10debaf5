title: DDoS - at least 2 client packets, at most 180 client bytes
id: 25c46238-03dd-51ad-b098-90034ab008d2
status: experimental
description: Detects flows with at least 2 packets sent by the client, at most 180 bytes sent by the client and 21 to 70 bytes sent by the server, as learned from ddos events.
date: 2027-01-02
tags:
  - attack.impact
  - attack.t1498
logsource:
  product: zeek
  service: conn
detection:
  selection:
    src_pkts|gt: 1
    src_ip_bytes|lte: 180
    dst_ip_bytes|gt: 20
    dst_ip_bytes|lte: 70
  condition: selection
fields:
  - src_pkts
  - src_ip_bytes
  - dst_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: ddos
  method: search
  training_cases: 4447
