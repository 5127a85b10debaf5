title: XSS - port 80, duration over 400 ms, at most 16 client packets
id: 567f623d-b15a-57d2-ba64-88908a73b69e
status: experimental
description: Detects flows to port 80 with duration above 400 ms, at most 16 packets sent by the client, more than 1,400 bytes sent by the client and more than 2 packets sent by the server, as learned from xss events.
date: 2027-01-02
logsource:
  product: zeek
  service: conn
detection:
  selection:
    dst_port: 80
    duration|gt: 0.4
    src_pkts|lte: 16
    src_ip_bytes|gt: 1400
    dst_pkts|gt: 2
  condition: selection
fields:
  - dst_port
  - duration
  - src_pkts
  - src_ip_bytes
  - dst_pkts
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: xss
  method: search
  training_cases: 2909
