title: Scanning - 44 to 49 client bytes, at most 42 server bytes, TCP
id: e3db4b59-c91c-5458-b93d-0da8f0433ad7
status: experimental
description: Detects TCP flows with 44 to 49 bytes sent by the client and at most 42 bytes sent by the server, as learned from scanning events.
date: 2027-01-02
tags:
  - attack.reconnaissance
  - attack.t1595
logsource:
  product: zeek
  service: conn
detection:
  selection:
    proto: 'tcp'
    src_ip_bytes|gt: 43
    src_ip_bytes|lte: 49
    dst_ip_bytes|lte: 42
  condition: selection
fields:
  - proto
  - src_ip_bytes
  - dst_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: scanning
  also_catches:
    - backdoor
  method: search
  training_cases: 4425
  checksum: '7f10e906'
  examples:
    must_hit:
      - {proto: 'tcp', src_ip_bytes: 44, dst_ip_bytes: 42}
      - {proto: 'tcp', src_ip_bytes: 49, dst_ip_bytes: 42}
    must_not_hit:
      - {proto: 'tcp', src_ip_bytes: 43, dst_ip_bytes: 42}
      - {proto: 'tcp', src_ip_bytes: 50, dst_ip_bytes: 42}
      - {proto: 'tcp', src_ip_bytes: 44, dst_ip_bytes: 43}
      - {proto: 'other', src_ip_bytes: 44, dst_ip_bytes: 42}
