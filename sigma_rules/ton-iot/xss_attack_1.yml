title: XSS - port 80, duration over 1.7 seconds
id: 235ed7c3-e9cb-572e-acee-d0ef21ab88ee
status: experimental
description: Detects flows to port 80 with duration above 1.7 seconds, at most 17 packets sent by the client, more than 1,400 bytes sent by the client and more than 163 bytes sent by the server, as learned from xss events.
date: 2027-01-02
logsource:
  product: zeek
  service: conn
detection:
  selection:
    dst_port: 80
    duration|gt: 1.7
    src_pkts|lte: 17
    src_ip_bytes|gt: 1400
    dst_ip_bytes|gt: 163
  condition: selection
fields:
  - dst_port
  - duration
  - src_pkts
  - src_ip_bytes
  - dst_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: xss
  method: search
  training_cases: 2742
  checksum: '3fe0e25a'
  examples:
    must_hit:
      - {dst_port: 80, duration: 1.8, src_pkts: 17, src_ip_bytes: 1401, dst_ip_bytes: 164}
    must_not_hit:
      - {dst_port: 80, duration: 1.7, src_pkts: 17, src_ip_bytes: 1401, dst_ip_bytes: 164}
      - {dst_port: 80, duration: 1.8, src_pkts: 18, src_ip_bytes: 1401, dst_ip_bytes: 164}
      - {dst_port: 80, duration: 1.8, src_pkts: 17, src_ip_bytes: 1400, dst_ip_bytes: 164}
      - {dst_port: 80, duration: 1.8, src_pkts: 17, src_ip_bytes: 1401, dst_ip_bytes: 163}
      - {dst_port: 81, duration: 1.8, src_pkts: 17, src_ip_bytes: 1401, dst_ip_bytes: 164}
