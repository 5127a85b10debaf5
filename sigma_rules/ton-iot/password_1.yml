title: Password - port 80, duration up to 100 ms, over 2 client packets
id: 7f849041-1bf1-5ae1-9739-ecee9352097f
status: experimental
description: Detects flows to port 80 with duration of at most 100 ms, more than 2 packets sent by the client and 366 to 423 bytes sent by the client, as learned from password events.
date: 2027-01-02
logsource:
  product: zeek
  service: conn
detection:
  selection:
    dst_port: 80
    duration|lte: 0.1
    src_pkts|gt: 2
    src_ip_bytes|gt: 365
    src_ip_bytes|lte: 423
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
  class: password
  method: search
  training_cases: 6232
  checksum: '5986a408'
  examples:
    must_hit:
      - {dst_port: 80, duration: 0.1, src_pkts: 3, src_ip_bytes: 366}
      - {dst_port: 80, duration: 0.1, src_pkts: 3, src_ip_bytes: 423}
    must_not_hit:
      - {dst_port: 80, duration: 0.2, src_pkts: 3, src_ip_bytes: 366}
      - {dst_port: 80, duration: 0.1, src_pkts: 2, src_ip_bytes: 366}
      - {dst_port: 80, duration: 0.1, src_pkts: 3, src_ip_bytes: 365}
      - {dst_port: 80, duration: 0.1, src_pkts: 3, src_ip_bytes: 424}
      - {dst_port: 81, duration: 0.1, src_pkts: 3, src_ip_bytes: 366}
