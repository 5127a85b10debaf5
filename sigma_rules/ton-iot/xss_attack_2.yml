title: XSS - 128 to 145 client bytes, 144 to 169 server bytes
id: a1a53c45-f1ea-51c4-a556-cafd1f3feefe
status: experimental
description: Detects flows with 128 to 145 bytes sent by the client and 144 to 169 bytes sent by the server, as learned from xss events.
date: 2027-01-02
logsource:
  product: zeek
  service: conn
detection:
  selection:
    src_ip_bytes|gt: 127
    src_ip_bytes|lte: 145
    dst_ip_bytes|gt: 143
    dst_ip_bytes|lte: 169
  condition: selection
fields:
  - src_ip_bytes
  - dst_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: xss
  method: search
  training_cases: 1038
  checksum: 'b5a03ebc'
  examples:
    must_hit:
      - {src_ip_bytes: 128, dst_ip_bytes: 144}
      - {src_ip_bytes: 145, dst_ip_bytes: 169}
    must_not_hit:
      - {src_ip_bytes: 127, dst_ip_bytes: 144}
      - {src_ip_bytes: 146, dst_ip_bytes: 144}
      - {src_ip_bytes: 128, dst_ip_bytes: 143}
      - {src_ip_bytes: 128, dst_ip_bytes: 170}
