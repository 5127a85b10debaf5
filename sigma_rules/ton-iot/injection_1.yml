title: Injection or Password - over 2,100 server bytes, over 4 server packets, 4 to 7 client packets, port 80
id: 39ee7346-d1bd-5c85-b46e-5d436b3388b6
status: experimental
description: Detects flows to port 80 with more than 2,100 bytes sent by the server, more than 4 packets sent by the server and 4 to 7 packets sent by the client, as learned from injection and password events.
date: 2027-01-05
logsource:
  product: zeek
  service: conn
detection:
  selection:
    dst_port: 80
    dst_ip_bytes|gt: 2100
    dst_pkts|gt: 4
    src_pkts|gt: 3
    src_pkts|lte: 7
  condition: selection
fields:
  - dst_port
  - dst_ip_bytes
  - dst_pkts
  - src_pkts
falsepositives:
  - Benign events of the same shape (under 0.1% of its hits in training were labelled benign)
level: medium
rulegen:
  class: injection
  also_catches:
    - password
  nature: indicator
  method: search
  training_cases: 15036
  checksum: 'c0942aad'
  examples:
    must_hit:
      - {dst_port: 80, dst_ip_bytes: 2101, dst_pkts: 5, src_pkts: 4}
      - {dst_port: 80, dst_ip_bytes: 2101, dst_pkts: 5, src_pkts: 7}
    must_not_hit:
      - {dst_port: 80, dst_ip_bytes: 2100, dst_pkts: 5, src_pkts: 4}
      - {dst_port: 80, dst_ip_bytes: 2101, dst_pkts: 4, src_pkts: 4}
      - {dst_port: 80, dst_ip_bytes: 2101, dst_pkts: 5, src_pkts: 3}
      - {dst_port: 80, dst_ip_bytes: 2101, dst_pkts: 5, src_pkts: 8}
      - {dst_port: 81, dst_ip_bytes: 2101, dst_pkts: 5, src_pkts: 4}
