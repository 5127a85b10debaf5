title: DoS - duration up to 1.47 ms, 29 to 41 client bytes
id: 3944c03c-98d3-5de8-9c52-3cdd19eac512
status: experimental
description: Detects flows with duration of at most 1.47 ms, 29 to 41 bytes sent by the client and 39 to 50 bytes sent by the server, as learned from dos events.
date: 2027-01-02
tags:
  - attack.impact
logsource:
  product: zeek
  service: conn
detection:
  selection:
    duration|lte: 0.00147
    src_ip_bytes|gt: 28
    src_ip_bytes|lte: 41
    dst_ip_bytes|gt: 38
    dst_ip_bytes|lte: 50
  condition: selection
fields:
  - duration
  - src_ip_bytes
  - dst_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: dos
  method: search
  training_cases: 5958
  checksum: '6bf88e84'
  examples:
    must_hit:
      - {duration: 0.00147, src_ip_bytes: 29, dst_ip_bytes: 39}
      - {duration: 0.00147, src_ip_bytes: 41, dst_ip_bytes: 50}
    must_not_hit:
      - {duration: 0.00148, src_ip_bytes: 29, dst_ip_bytes: 39}
      - {duration: 0.00147, src_ip_bytes: 28, dst_ip_bytes: 39}
      - {duration: 0.00147, src_ip_bytes: 42, dst_ip_bytes: 39}
      - {duration: 0.00147, src_ip_bytes: 29, dst_ip_bytes: 38}
      - {duration: 0.00147, src_ip_bytes: 29, dst_ip_bytes: 51}
