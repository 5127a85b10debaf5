title: XSS - 180 to 209 client bytes, over 2 client packets, port 80, TCP
id: a295e5bc-c18a-50b7-9be3-5dfa42986003
status: experimental
description: Detects TCP flows to port 80 with 180 to 209 bytes sent by the client and more than 2 packets sent by the client, as learned from xss events.
date: 2027-01-05
logsource:
  product: zeek
  service: conn
detection:
  selection:
    proto: 'tcp'
    dst_port: 80
    src_ip_bytes|gt: 179
    src_ip_bytes|lte: 209
    src_pkts|gt: 2
  condition: selection
fields:
  - proto
  - dst_port
  - src_ip_bytes
  - src_pkts
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: xss
  nature: indicator
  method: search
  training_cases: 770
  checksum: '06c5826d'
  examples:
    must_hit:
      - {proto: 'tcp', dst_port: 80, src_ip_bytes: 180, src_pkts: 3}
      - {proto: 'tcp', dst_port: 80, src_ip_bytes: 209, src_pkts: 3}
    must_not_hit:
      - {proto: 'tcp', dst_port: 80, src_ip_bytes: 179, src_pkts: 3}
      - {proto: 'tcp', dst_port: 80, src_ip_bytes: 210, src_pkts: 3}
      - {proto: 'tcp', dst_port: 80, src_ip_bytes: 180, src_pkts: 2}
      - {proto: 'other', dst_port: 80, src_ip_bytes: 180, src_pkts: 3}
      - {proto: 'tcp', dst_port: 81, src_ip_bytes: 180, src_pkts: 3}
