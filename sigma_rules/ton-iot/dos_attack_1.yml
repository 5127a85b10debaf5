title: DoS or Backdoor - 39 to 42 server bytes, duration up to 1.76 ms, at most 52 client bytes, +1 test
id: 21465181-c0e8-56ab-82eb-77de072f9e6d
status: experimental
description: Detects flows with 39 to 42 bytes sent by the server, duration of at most 1.76 ms, at most 52 bytes sent by the client and at least 1 packet sent by the client, as learned from dos and backdoor events.
date: 2027-01-05
tags:
  - attack.impact
logsource:
  product: zeek
  service: conn
detection:
  selection:
    dst_ip_bytes|gt: 38
    dst_ip_bytes|lte: 42
    duration|lte: 0.00176
    src_ip_bytes|lte: 52
    src_pkts|gt: 0
  condition: selection
fields:
  - dst_ip_bytes
  - duration
  - src_ip_bytes
  - src_pkts
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: dos
  also_catches:
    - backdoor
  nature: indicator
  method: search
  training_cases: 7113
  checksum: 'f0401001'
  examples:
    must_hit:
      - {dst_ip_bytes: 39, duration: 0.00176, src_ip_bytes: 52, src_pkts: 1}
      - {dst_ip_bytes: 42, duration: 0.00176, src_ip_bytes: 52, src_pkts: 1}
    must_not_hit:
      - {dst_ip_bytes: 38, duration: 0.00176, src_ip_bytes: 52, src_pkts: 1}
      - {dst_ip_bytes: 43, duration: 0.00176, src_ip_bytes: 52, src_pkts: 1}
      - {dst_ip_bytes: 39, duration: 0.00177, src_ip_bytes: 52, src_pkts: 1}
      - {dst_ip_bytes: 39, duration: 0.00176, src_ip_bytes: 53, src_pkts: 1}
      - {dst_ip_bytes: 39, duration: 0.00176, src_ip_bytes: 52, src_pkts: 0}
