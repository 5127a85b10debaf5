title: Ransomware - duration up to 0.0000005 seconds
id: c4b9e7dc-e260-5335-bd02-c5a6ae307147
status: experimental
description: Detects TCP flows with duration of at most 0.0000005 seconds, at most 1 packet sent by the client, more than 130 bytes sent by the client and no packets sent by the server, as learned from ransomware events.
date: 2027-01-02
tags:
  - attack.impact
  - attack.t1486
logsource:
  product: zeek
  service: conn
detection:
  selection:
    proto: 'tcp'
    duration|lte: 0.0000005
    src_pkts|lte: 1
    src_ip_bytes|gt: 130
    dst_pkts|lte: 0
  condition: selection
fields:
  - proto
  - duration
  - src_pkts
  - src_ip_bytes
  - dst_pkts
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: ransomware
  method: search
  training_cases: 728
  checksum: 'cf5dbf67'
  examples:
    must_hit:
      - {proto: 'tcp', duration: 0.0000005, src_pkts: 1, src_ip_bytes: 131, dst_pkts: 0}
    must_not_hit:
      - {proto: 'tcp', duration: 0.0000006, src_pkts: 1, src_ip_bytes: 131, dst_pkts: 0}
      - {proto: 'tcp', duration: 0.0000005, src_pkts: 2, src_ip_bytes: 131, dst_pkts: 0}
      - {proto: 'tcp', duration: 0.0000005, src_pkts: 1, src_ip_bytes: 130, dst_pkts: 0}
      - {proto: 'tcp', duration: 0.0000005, src_pkts: 1, src_ip_bytes: 131, dst_pkts: 1}
      - {proto: 'other', duration: 0.0000005, src_pkts: 1, src_ip_bytes: 131, dst_pkts: 0}
