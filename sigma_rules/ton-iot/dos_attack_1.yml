title: DoS - at least 1 client packet, at most 60 client bytes
id: b3ec900e-05b0-5303-9699-184be329149f
status: experimental
description: Detects TCP flows with at least 1 packet sent by the client, at most 60 bytes sent by the client and 39 to 42 bytes sent by the server, as learned from dos events.
date: 2027-01-02
tags:
  - attack.impact
logsource:
  product: zeek
  service: conn
detection:
  selection:
    proto: 'tcp'
    src_pkts|gt: 0
    src_ip_bytes|lte: 60
    dst_ip_bytes|gt: 38
    dst_ip_bytes|lte: 42
  condition: selection
fields:
  - proto
  - src_pkts
  - src_ip_bytes
  - dst_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: dos
  also_catches:
    - scanning
    - backdoor
  method: search
  training_cases: 10911
  checksum: 'f2b938e0'
  examples:
    must_hit:
      - {proto: 'tcp', src_pkts: 1, src_ip_bytes: 60, dst_ip_bytes: 39}
      - {proto: 'tcp', src_pkts: 1, src_ip_bytes: 60, dst_ip_bytes: 42}
    must_not_hit:
      - {proto: 'tcp', src_pkts: 0, src_ip_bytes: 60, dst_ip_bytes: 39}
      - {proto: 'tcp', src_pkts: 1, src_ip_bytes: 61, dst_ip_bytes: 39}
      - {proto: 'tcp', src_pkts: 1, src_ip_bytes: 60, dst_ip_bytes: 38}
      - {proto: 'tcp', src_pkts: 1, src_ip_bytes: 60, dst_ip_bytes: 43}
      - {proto: 'other', src_pkts: 1, src_ip_bytes: 60, dst_ip_bytes: 39}
