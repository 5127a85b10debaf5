title: Password - over 280 server bytes, duration up to 130 ms, 361 to 423 client bytes, port 80
id: d0e19cb7-de03-55fd-a71d-f585c49aaa44
status: experimental
description: Detects flows to port 80 with more than 280 bytes sent by the server, duration of at most 130 ms and 361 to 423 bytes sent by the client, as learned from password events.
date: 2027-01-05
logsource:
  product: zeek
  service: conn
detection:
  selection:
    dst_port: 80
    dst_ip_bytes|gt: 280
    duration|lte: 0.13
    src_ip_bytes|gt: 360
    src_ip_bytes|lte: 423
  condition: selection
fields:
  - dst_port
  - dst_ip_bytes
  - duration
  - src_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: password
  nature: indicator
  method: search
  training_cases: 6288
  checksum: '859a2e4f'
  examples:
    must_hit:
      - {dst_port: 80, dst_ip_bytes: 281, duration: 0.13, src_ip_bytes: 361}
      - {dst_port: 80, dst_ip_bytes: 281, duration: 0.13, src_ip_bytes: 423}
    must_not_hit:
      - {dst_port: 80, dst_ip_bytes: 280, duration: 0.13, src_ip_bytes: 361}
      - {dst_port: 80, dst_ip_bytes: 281, duration: 0.14, src_ip_bytes: 361}
      - {dst_port: 80, dst_ip_bytes: 281, duration: 0.13, src_ip_bytes: 360}
      - {dst_port: 80, dst_ip_bytes: 281, duration: 0.13, src_ip_bytes: 424}
      - {dst_port: 81, dst_ip_bytes: 281, duration: 0.13, src_ip_bytes: 361}
