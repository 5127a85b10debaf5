title: XSS - duration over 4.5 seconds, over 1,350 client bytes, at most 16 client packets, +2 tests
id: afc17264-61bb-57a8-a695-8f77f48c03b4
status: experimental
description: Detects flows to port 80 with service http, duration above 4.5 seconds, more than 1,350 bytes sent by the client and at most 16 packets sent by the client, as learned from xss events.
date: 2027-01-05
logsource:
  product: zeek
  service: conn
detection:
  selection:
    service: 'http'
    dst_port: 80
    duration|gt: 4.5
    src_ip_bytes|gt: 1350
    src_pkts|lte: 16
  condition: selection
fields:
  - service
  - dst_port
  - duration
  - src_ip_bytes
  - src_pkts
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: xss
  nature: indicator
  method: search
  training_cases: 2604
  checksum: '1c75c5aa'
  examples:
    must_hit:
      - {service: 'http', dst_port: 80, duration: 4.6, src_ip_bytes: 1351, src_pkts: 16}
    must_not_hit:
      - {service: 'http', dst_port: 80, duration: 4.5, src_ip_bytes: 1351, src_pkts: 16}
      - {service: 'http', dst_port: 80, duration: 4.6, src_ip_bytes: 1350, src_pkts: 16}
      - {service: 'http', dst_port: 80, duration: 4.6, src_ip_bytes: 1351, src_pkts: 17}
      - {service: 'other', dst_port: 80, duration: 4.6, src_ip_bytes: 1351, src_pkts: 16}
      - {service: 'http', dst_port: 81, duration: 4.6, src_ip_bytes: 1351, src_pkts: 16}
