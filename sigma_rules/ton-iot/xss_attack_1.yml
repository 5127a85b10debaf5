title: XSS - port 80, duration over 4.05 seconds
id: 92707935-9437-5d1f-8b44-d20e96dcaa90
status: experimental
description: Detects flows to port 80 with duration above 4.05 seconds, 3 to 15 packets sent by the client and more than 1,950 bytes sent by the client, as learned from xss events.
date: 2027-01-02
logsource:
  product: zeek
  service: conn
detection:
  selection:
    dst_port: 80
    duration|gt: 4.05
    src_pkts|gt: 2
    src_pkts|lte: 15
    src_ip_bytes|gt: 1950
  condition: selection
fields:
  - dst_port
  - duration
  - src_pkts
  - src_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: xss
  method: search
  training_cases: 2641
  checksum: '532c78a6'
  examples:
    must_hit:
      - {dst_port: 80, duration: 4.06, src_pkts: 3, src_ip_bytes: 1951}
      - {dst_port: 80, duration: 4.06, src_pkts: 15, src_ip_bytes: 1951}
    must_not_hit:
      - {dst_port: 80, duration: 4.05, src_pkts: 3, src_ip_bytes: 1951}
      - {dst_port: 80, duration: 4.06, src_pkts: 2, src_ip_bytes: 1951}
      - {dst_port: 80, duration: 4.06, src_pkts: 16, src_ip_bytes: 1951}
      - {dst_port: 80, duration: 4.06, src_pkts: 3, src_ip_bytes: 1950}
      - {dst_port: 81, duration: 4.06, src_pkts: 3, src_ip_bytes: 1951}
