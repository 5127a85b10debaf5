title: Scanning - at most 42 server bytes, 44 to 45 client bytes, TCP
id: 3c338ca0-ac40-57c3-9535-607f99bc05da
status: experimental
description: Detects TCP flows with at most 42 bytes sent by the server and 44 to 45 bytes sent by the client, as learned from scanning events.
date: 2027-01-05
tags:
  - attack.reconnaissance
  - attack.t1595
logsource:
  product: zeek
  service: conn
detection:
  selection:
    proto: 'tcp'
    dst_ip_bytes|lte: 42
    src_ip_bytes|gt: 43
    src_ip_bytes|lte: 45
  condition: selection
fields:
  - proto
  - dst_ip_bytes
  - src_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: scanning
  nature: indicator
  method: search
  training_cases: 2939
  checksum: '8a267c97'
  examples:
    must_hit:
      - {proto: 'tcp', dst_ip_bytes: 42, src_ip_bytes: 44}
      - {proto: 'tcp', dst_ip_bytes: 42, src_ip_bytes: 45}
    must_not_hit:
      - {proto: 'tcp', dst_ip_bytes: 43, src_ip_bytes: 44}
      - {proto: 'tcp', dst_ip_bytes: 42, src_ip_bytes: 43}
      - {proto: 'tcp', dst_ip_bytes: 42, src_ip_bytes: 46}
      - {proto: 'other', dst_ip_bytes: 42, src_ip_bytes: 44}
