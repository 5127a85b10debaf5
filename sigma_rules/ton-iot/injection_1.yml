title: Injection - port 80, duration up to 3.4 seconds
id: 1b328782-9309-5ac0-b6bb-118e7eb921d1
status: experimental
description: Detects flows to port 80 with duration of at most 3.4 seconds, 376 to 885 bytes sent by the client and more than 2,100 bytes sent by the server, as learned from injection events.
date: 2027-01-02
logsource:
  product: zeek
  service: conn
detection:
  selection:
    dst_port: 80
    duration|lte: 3.4
    src_ip_bytes|gt: 375
    src_ip_bytes|lte: 885
    dst_ip_bytes|gt: 2100
  condition: selection
fields:
  - dst_port
  - duration
  - src_ip_bytes
  - dst_ip_bytes
falsepositives:
  - Benign events of the same shape (under 0.1% of its hits in training were labelled benign)
level: medium
rulegen:
  class: injection
  also_catches:
    - password
  method: search
  training_cases: 13980
  checksum: '42c0ace2'
  examples:
    must_hit:
      - {dst_port: 80, duration: 3.4, src_ip_bytes: 376, dst_ip_bytes: 2101}
      - {dst_port: 80, duration: 3.4, src_ip_bytes: 885, dst_ip_bytes: 2101}
    must_not_hit:
      - {dst_port: 80, duration: 3.5, src_ip_bytes: 376, dst_ip_bytes: 2101}
      - {dst_port: 80, duration: 3.4, src_ip_bytes: 375, dst_ip_bytes: 2101}
      - {dst_port: 80, duration: 3.4, src_ip_bytes: 886, dst_ip_bytes: 2101}
      - {dst_port: 80, duration: 3.4, src_ip_bytes: 376, dst_ip_bytes: 2100}
      - {dst_port: 81, duration: 3.4, src_ip_bytes: 376, dst_ip_bytes: 2101}
