title: DDoS - 52 to 150 server bytes, duration over 6.8 seconds, port 80 or 443, TCP
id: ddfcc175-7062-5527-857c-29be69a1fa6c
status: experimental
description: Detects TCP flows to port 80 or 443 with 52 to 150 bytes sent by the server and duration above 6.8 seconds, as learned from ddos events.
date: 2027-01-05
tags:
  - attack.impact
  - attack.t1498
logsource:
  product: zeek
  service: conn
detection:
  selection:
    proto: 'tcp'
    dst_port:
      - 80
      - 443
    dst_ip_bytes|gt: 51
    dst_ip_bytes|lte: 150
    duration|gt: 6.8
  condition: selection
fields:
  - proto
  - dst_port
  - dst_ip_bytes
  - duration
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: ddos
  nature: indicator
  method: search
  training_cases: 3135
  checksum: 'd1747e7a'
  examples:
    must_hit:
      - {proto: 'tcp', dst_port: 80, dst_ip_bytes: 52, duration: 6.9}
      - {proto: 'tcp', dst_port: 443, dst_ip_bytes: 150, duration: 6.9}
    must_not_hit:
      - {proto: 'tcp', dst_port: 80, dst_ip_bytes: 51, duration: 6.9}
      - {proto: 'tcp', dst_port: 80, dst_ip_bytes: 151, duration: 6.9}
      - {proto: 'tcp', dst_port: 80, dst_ip_bytes: 52, duration: 6.8}
      - {proto: 'other', dst_port: 80, dst_ip_bytes: 52, duration: 6.9}
      - {proto: 'tcp', dst_port: 444, dst_ip_bytes: 52, duration: 6.9}
