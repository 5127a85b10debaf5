title: Injection - port 80, duration up to 5.1 seconds
id: a52cdcbf-a9d8-590b-8fc6-a2b36be63435
status: experimental
description: Detects flows to port 80 with duration of at most 5.1 seconds, more than 2 packets sent by the client and 151 to 217 bytes sent by the client, as learned from injection events.
date: 2027-01-02
logsource:
  product: zeek
  service: conn
detection:
  selection:
    dst_port: 80
    duration|lte: 5.1
    src_pkts|gt: 2
    src_ip_bytes|gt: 150
    src_ip_bytes|lte: 217
  condition: selection
fields:
  - dst_port
  - duration
  - src_pkts
  - src_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: injection
  method: search
  training_cases: 1650
  checksum: 'a91a9423'
  examples:
    must_hit:
      - {dst_port: 80, duration: 5.1, src_pkts: 3, src_ip_bytes: 151}
      - {dst_port: 80, duration: 5.1, src_pkts: 3, src_ip_bytes: 217}
    must_not_hit:
      - {dst_port: 80, duration: 5.2, src_pkts: 3, src_ip_bytes: 151}
      - {dst_port: 80, duration: 5.1, src_pkts: 2, src_ip_bytes: 151}
      - {dst_port: 80, duration: 5.1, src_pkts: 3, src_ip_bytes: 150}
      - {dst_port: 80, duration: 5.1, src_pkts: 3, src_ip_bytes: 218}
      - {dst_port: 81, duration: 5.1, src_pkts: 3, src_ip_bytes: 151}
