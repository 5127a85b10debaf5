title: Injection - service http, duration over 400 ms
id: 97266f06-0adf-57dc-a8d1-db0bd97e8357
status: experimental
description: Detects flows with service http, duration above 400 ms, at most 1,000 bytes sent by the client and 12,551 to 13,500 bytes sent by the server, as learned from injection events.
date: 2027-01-02
logsource:
  product: zeek
  service: conn
detection:
  selection:
    service: 'http'
    duration|gt: 0.4
    src_ip_bytes|lte: 1000
    dst_ip_bytes|gt: 12550
    dst_ip_bytes|lte: 13500
  condition: selection
fields:
  - service
  - duration
  - src_ip_bytes
  - dst_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: injection
  method: search
  training_cases: 3387
  checksum: '1e971ffe'
  examples:
    must_hit:
      - {service: 'http', duration: 0.5, src_ip_bytes: 1000, dst_ip_bytes: 12551}
      - {service: 'http', duration: 0.5, src_ip_bytes: 1000, dst_ip_bytes: 13500}
    must_not_hit:
      - {service: 'http', duration: 0.4, src_ip_bytes: 1000, dst_ip_bytes: 12551}
      - {service: 'http', duration: 0.5, src_ip_bytes: 1001, dst_ip_bytes: 12551}
      - {service: 'http', duration: 0.5, src_ip_bytes: 1000, dst_ip_bytes: 12550}
      - {service: 'http', duration: 0.5, src_ip_bytes: 1000, dst_ip_bytes: 13501}
      - {service: 'other', duration: 0.5, src_ip_bytes: 1000, dst_ip_bytes: 12551}
