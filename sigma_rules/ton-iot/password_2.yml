title: Password - port 21, at least 1 client packet
id: 7f1b301d-1be3-5d24-93c8-a72966d05410
status: experimental
description: Detects TCP flows to port 21 with at least 1 packet sent by the client and at most 6,000 bytes sent by the server, as learned from password events.
date: 2027-01-02
logsource:
  product: zeek
  service: conn
detection:
  selection:
    proto: 'tcp'
    dst_port: 21
    src_pkts|gt: 0
    dst_ip_bytes|lte: 6000
  condition: selection
fields:
  - proto
  - dst_port
  - src_pkts
  - dst_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: password
  method: search
  training_cases: 1701
