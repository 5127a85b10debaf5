title: XSS or Injection - 136 to 205 server bytes, at least 2 server packets, duration up to 38 ms, +1 test
id: cc446fb8-f138-5d78-8eb1-d00754124701
status: experimental
description: Detects flows with 136 to 205 bytes sent by the server, at least 2 packets sent by the server, duration of at most 38 ms and more than 125 bytes sent by the client, as learned from xss and injection events.
date: 2027-01-05
logsource:
  product: zeek
  service: conn
detection:
  selection:
    dst_ip_bytes|gt: 135
    dst_ip_bytes|lte: 205
    dst_pkts|gt: 1
    duration|lte: 0.038
    src_ip_bytes|gt: 125
  condition: selection
fields:
  - dst_ip_bytes
  - dst_pkts
  - duration
  - src_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: xss
  also_catches:
    - injection
  nature: indicator
  method: search
  training_cases: 1278
  checksum: '94164b70'
  examples:
    must_hit:
      - {dst_ip_bytes: 136, dst_pkts: 2, duration: 0.038, src_ip_bytes: 126}
      - {dst_ip_bytes: 205, dst_pkts: 2, duration: 0.038, src_ip_bytes: 126}
    must_not_hit:
      - {dst_ip_bytes: 135, dst_pkts: 2, duration: 0.038, src_ip_bytes: 126}
      - {dst_ip_bytes: 206, dst_pkts: 2, duration: 0.038, src_ip_bytes: 126}
      - {dst_ip_bytes: 136, dst_pkts: 1, duration: 0.038, src_ip_bytes: 126}
      - {dst_ip_bytes: 136, dst_pkts: 2, duration: 0.039, src_ip_bytes: 126}
      - {dst_ip_bytes: 136, dst_pkts: 2, duration: 0.038, src_ip_bytes: 125}
