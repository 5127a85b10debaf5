title: Password - port 80, duration up to 110 ms, 361 to 423 client bytes
id: 07a7bf18-3d2b-5087-9950-917a168f9f46
status: experimental
description: Detects flows to port 80 with duration of at most 110 ms, 361 to 423 bytes sent by the client and more than 280 bytes sent by the server, as learned from password events.
date: 2027-01-02
logsource:
  product: zeek
  service: conn
detection:
  selection:
    dst_port: 80
    duration|lte: 0.11
    src_ip_bytes|gt: 360
    src_ip_bytes|lte: 423
    dst_ip_bytes|gt: 280
  condition: selection
fields:
  - dst_port
  - duration
  - src_ip_bytes
  - dst_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: password
  method: search
  training_cases: 6253
  checksum: '286f74ec'
  examples:
    must_hit:
      - {dst_port: 80, duration: 0.11, src_ip_bytes: 361, dst_ip_bytes: 281}
      - {dst_port: 80, duration: 0.11, src_ip_bytes: 423, dst_ip_bytes: 281}
    must_not_hit:
      - {dst_port: 80, duration: 0.12, src_ip_bytes: 361, dst_ip_bytes: 281}
      - {dst_port: 80, duration: 0.11, src_ip_bytes: 360, dst_ip_bytes: 281}
      - {dst_port: 80, duration: 0.11, src_ip_bytes: 424, dst_ip_bytes: 281}
      - {dst_port: 80, duration: 0.11, src_ip_bytes: 361, dst_ip_bytes: 280}
      - {dst_port: 81, duration: 0.11, src_ip_bytes: 361, dst_ip_bytes: 281}
