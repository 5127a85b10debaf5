title: DDoS - duration over 18.5 seconds, 2 to 5 client packets
id: 63b2e7de-26a9-57a8-851a-5528729a57a2
status: experimental
description: Detects flows with duration above 18.5 seconds, 2 to 5 packets sent by the client and 52 to 165 bytes sent by the server, as learned from ddos events.
date: 2027-01-02
tags:
  - attack.impact
  - attack.t1498
logsource:
  product: zeek
  service: conn
detection:
  selection:
    duration|gt: 18.5
    src_pkts|gt: 1
    src_pkts|lte: 5
    dst_ip_bytes|gt: 51
    dst_ip_bytes|lte: 165
  condition: selection
fields:
  - duration
  - src_pkts
  - dst_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: ddos
  method: search
  training_cases: 3045
  checksum: '8056fd2d'
  examples:
    must_hit:
      - {duration: 18.6, src_pkts: 2, dst_ip_bytes: 52}
      - {duration: 18.6, src_pkts: 5, dst_ip_bytes: 165}
    must_not_hit:
      - {duration: 18.5, src_pkts: 2, dst_ip_bytes: 52}
      - {duration: 18.6, src_pkts: 1, dst_ip_bytes: 52}
      - {duration: 18.6, src_pkts: 6, dst_ip_bytes: 52}
      - {duration: 18.6, src_pkts: 2, dst_ip_bytes: 51}
      - {duration: 18.6, src_pkts: 2, dst_ip_bytes: 166}
