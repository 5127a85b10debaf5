title: Password - duration up to 70 ms, at most 60 client bytes, port 21
id: 4ca1cdf7-1b34-5138-a27d-7c02c357efd8
status: experimental
description: Detects flows to port 21 with duration of at most 70 ms and at most 60 bytes sent by the client, as learned from password events.
date: 2027-01-05
logsource:
  product: zeek
  service: conn
detection:
  selection:
    dst_port: 21
    duration|lte: 0.07
    src_ip_bytes|lte: 60
  condition: selection
fields:
  - dst_port
  - duration
  - src_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: password
  nature: indicator
  method: search
  training_cases: 800
  checksum: 'd198a0d5'
  examples:
    must_hit:
      - {dst_port: 21, duration: 0.07, src_ip_bytes: 60}
    must_not_hit:
      - {dst_port: 21, duration: 0.08, src_ip_bytes: 60}
      - {dst_port: 21, duration: 0.07, src_ip_bytes: 61}
      - {dst_port: 22, duration: 0.07, src_ip_bytes: 60}
