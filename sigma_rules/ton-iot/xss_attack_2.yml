title: XSS - 130 to 209 client bytes, at least 2 server packets
id: 455df285-88cd-5e6c-871e-9364b98cb3af
status: experimental
description: Detects flows with 130 to 209 bytes sent by the client, at least 2 packets sent by the server and 144 to 181 bytes sent by the server, as learned from xss events.
date: 2027-01-02
logsource:
  product: zeek
  service: conn
detection:
  selection:
    src_ip_bytes|gt: 129
    src_ip_bytes|lte: 209
    dst_pkts|gt: 1
    dst_ip_bytes|gt: 143
    dst_ip_bytes|lte: 181
  condition: selection
fields:
  - src_ip_bytes
  - dst_pkts
  - dst_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: xss
  method: search
  training_cases: 1316
  checksum: 'af887834'
  examples:
    must_hit:
      - {src_ip_bytes: 130, dst_pkts: 2, dst_ip_bytes: 144}
      - {src_ip_bytes: 209, dst_pkts: 2, dst_ip_bytes: 181}
    must_not_hit:
      - {src_ip_bytes: 129, dst_pkts: 2, dst_ip_bytes: 144}
      - {src_ip_bytes: 210, dst_pkts: 2, dst_ip_bytes: 144}
      - {src_ip_bytes: 130, dst_pkts: 1, dst_ip_bytes: 144}
      - {src_ip_bytes: 130, dst_pkts: 2, dst_ip_bytes: 143}
      - {src_ip_bytes: 130, dst_pkts: 2, dst_ip_bytes: 182}
