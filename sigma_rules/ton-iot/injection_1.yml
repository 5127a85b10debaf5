title: Injection - port 80, 434 to 1,000 client bytes
id: c08b0f1b-1765-5dc5-88a2-a76e4b5c37c3
status: experimental
description: Detects flows to port 80 with 434 to 1,000 bytes sent by the client and 2,101 to 3,830 bytes sent by the server, as learned from injection events.
date: 2027-01-02
logsource:
  product: zeek
  service: conn
detection:
  selection:
    dst_port: 80
    src_ip_bytes|gt: 433
    src_ip_bytes|lte: 1000
    dst_ip_bytes|gt: 2100
    dst_ip_bytes|lte: 3830
  condition: selection
fields:
  - dst_port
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
  training_cases: 9450
  checksum: '055e0afe'
  examples:
    must_hit:
      - {dst_port: 80, src_ip_bytes: 434, dst_ip_bytes: 2101}
      - {dst_port: 80, src_ip_bytes: 1000, dst_ip_bytes: 3830}
    must_not_hit:
      - {dst_port: 80, src_ip_bytes: 433, dst_ip_bytes: 2101}
      - {dst_port: 80, src_ip_bytes: 1001, dst_ip_bytes: 2101}
      - {dst_port: 80, src_ip_bytes: 434, dst_ip_bytes: 2100}
      - {dst_port: 80, src_ip_bytes: 434, dst_ip_bytes: 3831}
      - {dst_port: 81, src_ip_bytes: 434, dst_ip_bytes: 2101}
