title: Injection - port 80, 3 to 7 client packets, over 4 server packets
id: c538c318-65f5-57a8-9863-3ce3d0375347
status: experimental
description: Detects flows to port 80 with 3 to 7 packets sent by the client, more than 4 packets sent by the server and more than 2,085 bytes sent by the server, as learned from injection events.
date: 2027-01-02
logsource:
  product: zeek
  service: conn
detection:
  selection:
    dst_port: 80
    src_pkts|gt: 2
    src_pkts|lte: 7
    dst_pkts|gt: 4
    dst_ip_bytes|gt: 2085
  condition: selection
fields:
  - dst_port
  - src_pkts
  - dst_pkts
  - dst_ip_bytes
falsepositives:
  - Benign events of the same shape (under 0.1% of its hits in training were labelled benign)
level: medium
rulegen:
  class: injection
  also_catches:
    - password
  method: search
  training_cases: 15375
