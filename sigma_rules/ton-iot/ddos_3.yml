title: DDoS - duration up to 8.8 ms, 61 to 90 client bytes
id: 725e6c0b-6523-5635-8d19-59da54ffb8d9
status: experimental
description: Detects flows with duration of at most 8.8 ms, 61 to 90 bytes sent by the client and 61 to 100 bytes sent by the server, as learned from ddos events.
date: 2027-01-02
tags:
  - attack.impact
  - attack.t1498
logsource:
  product: zeek
  service: conn
detection:
  selection:
    duration|lte: 0.0088
    src_ip_bytes|gt: 60
    src_ip_bytes|lte: 90
    dst_ip_bytes|gt: 60
    dst_ip_bytes|lte: 100
  condition: selection
fields:
  - duration
  - src_ip_bytes
  - dst_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: ddos
  method: search
  training_cases: 2558
