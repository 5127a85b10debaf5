title: Injection - over 3 client packets, 681 to 710 server bytes, TCP
id: 630c060a-3352-5b55-9d05-69b5243afe87
status: experimental
description: Detects TCP flows with more than 3 packets sent by the client and 681 to 710 bytes sent by the server, as learned from injection events.
date: 2027-01-02
logsource:
  product: zeek
  service: conn
detection:
  selection:
    proto: 'tcp'
    src_pkts|gt: 3
    dst_ip_bytes|gt: 680
    dst_ip_bytes|lte: 710
  condition: selection
fields:
  - proto
  - src_pkts
  - dst_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: injection
  method: search
  training_cases: 1302
