title: DDoS - port 80, duration up to 5.08 seconds
id: cb225e39-5d0b-56dd-9e4c-f72bb6294ba1
status: experimental
description: Detects TCP flows to port 80 with duration of at most 5.08 seconds and 111 to 217 bytes sent by the client, as learned from ddos events.
date: 2027-01-02
tags:
  - attack.impact
  - attack.t1498
logsource:
  product: zeek
  service: conn
detection:
  selection:
    proto: 'tcp'
    dst_port: 80
    duration|lte: 5.08
    src_ip_bytes|gt: 110
    src_ip_bytes|lte: 217
  condition: selection
fields:
  - proto
  - dst_port
  - duration
  - src_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: ddos
  method: search
  training_cases: 3236
  checksum: 'a081c6d9'
  examples:
    must_hit:
      - {proto: 'tcp', dst_port: 80, duration: 5.08, src_ip_bytes: 111}
      - {proto: 'tcp', dst_port: 80, duration: 5.08, src_ip_bytes: 217}
    must_not_hit:
      - {proto: 'tcp', dst_port: 80, duration: 5.09, src_ip_bytes: 111}
      - {proto: 'tcp', dst_port: 80, duration: 5.08, src_ip_bytes: 110}
      - {proto: 'tcp', dst_port: 80, duration: 5.08, src_ip_bytes: 218}
      - {proto: 'other', dst_port: 80, duration: 5.08, src_ip_bytes: 111}
      - {proto: 'tcp', dst_port: 81, duration: 5.08, src_ip_bytes: 111}
