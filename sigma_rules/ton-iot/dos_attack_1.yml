title: DoS - at least 1 client packet, at most 50 client bytes
id: 5adf1099-07f1-54bb-99db-b6148230b947
status: experimental
description: Detects TCP flows with at least 1 packet sent by the client, at most 50 bytes sent by the client and at most 45 bytes sent by the server, as learned from dos events.
date: 2027-01-02
tags:
  - attack.impact
logsource:
  product: zeek
  service: conn
detection:
  selection:
    proto: 'tcp'
    src_pkts|gt: 0
    src_ip_bytes|lte: 50
    dst_ip_bytes|lte: 45
  condition: selection
fields:
  - proto
  - src_pkts
  - src_ip_bytes
  - dst_ip_bytes
falsepositives:
  - Benign events of the same shape (under 0.1% of its hits in training were labelled benign)
level: medium
rulegen:
  class: dos
  also_catches:
    - scanning
    - backdoor
  method: lism
  proposed: proto = tcp and src_pkts <= 1.5 and dst_ip_bytes <= 46
  changes:
    - dropped src_pkts <= 1.5
    - changed dst_ip_bytes <= 46 to dst_ip_bytes <= 45
    - added src_pkts > 0
    - added src_ip_bytes <= 50
  training_cases: 10733
