title: PartOfAHorizontalPortScan - port 63798, at least 1 client packet
id: ded3c690-fe0b-50fe-9f21-1e43bf69f560
status: experimental
description: Detects TCP flows to port 63798 with at least 1 packet sent by the client and at most 50 bytes sent by the client, as learned from PartOfAHorizontalPortScan events.
date: 2027-01-02
tags:
  - attack.discovery
  - attack.t1046
logsource:
  product: zeek
  service: conn
detection:
  selection:
    proto: 'tcp'
    id.resp_p: 63798
    orig_pkts|gt: 0
    orig_ip_bytes|lte: 50
  condition: selection
fields:
  - proto
  - id.resp_p
  - orig_pkts
  - orig_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: PartOfAHorizontalPortScan
  method: search
  training_cases: 77
  checksum: 'ee2081c1'
  examples:
    must_hit:
      - {proto: 'tcp', id.resp_p: 63798, orig_pkts: 1, orig_ip_bytes: 50}
    must_not_hit:
      - {proto: 'tcp', id.resp_p: 63798, orig_pkts: 0, orig_ip_bytes: 50}
      - {proto: 'tcp', id.resp_p: 63798, orig_pkts: 1, orig_ip_bytes: 51}
      - {proto: 'other', id.resp_p: 63798, orig_pkts: 1, orig_ip_bytes: 50}
      - {proto: 'tcp', id.resp_p: 63799, orig_pkts: 1, orig_ip_bytes: 50}
