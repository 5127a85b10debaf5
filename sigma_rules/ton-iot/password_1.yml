title: Password - port 80, over 2 client packets, 176 to 423 client bytes
id: 0d966320-6b99-552b-a21f-cb931160635d
status: experimental
description: Detects TCP flows to port 80 with more than 2 packets sent by the client and 176 to 423 bytes sent by the client, as learned from password events.
date: 2027-01-02
logsource:
  product: zeek
  service: conn
detection:
  selection:
    proto: 'tcp'
    dst_port: 80
    src_pkts|gt: 2
    src_ip_bytes|gt: 175
    src_ip_bytes|lte: 423
  condition: selection
fields:
  - proto
  - dst_port
  - src_pkts
  - src_ip_bytes
falsepositives:
  - Benign events of the same shape (under 0.1% of its hits in training were labelled benign)
level: medium
rulegen:
  class: password
  method: search
  training_cases: 8460
