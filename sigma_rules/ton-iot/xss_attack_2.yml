title: XSS - duration up to 20 ms, 121 to 143 client bytes
id: 179ef853-2338-5dd0-95ab-73895216660a
status: experimental
description: Detects flows with duration of at most 20 ms, 121 to 143 bytes sent by the client and at least 2 packets sent by the server, as learned from xss events.
date: 2027-01-02
logsource:
  product: zeek
  service: conn
detection:
  selection:
    duration|lte: 0.02
    src_ip_bytes|gt: 120
    src_ip_bytes|lte: 143
    dst_pkts|gt: 1
  condition: selection
fields:
  - duration
  - src_ip_bytes
  - dst_pkts
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: xss
  also_catches:
    - mitm
  method: anchors
  proposed: duration <= 0.03693399950861931 and src_pkts > 1.5 and src_ip_bytes <= 143 and dst_pkts > 1.5
  changes:
    - dropped src_pkts > 1.5
    - changed duration <= 0.03693399950861931 to duration <= 0.02
    - changed dst_pkts > 1.5 to dst_pkts > 1
    - added src_ip_bytes > 120
  training_cases: 1219
