title: PartOfAHorizontalPortScan - port 63798, over 1,000 client packets, TCP
id: 3a7f4948-5205-570b-a365-32c79ceac609
status: experimental
description: Detects TCP flows to port 63798 with more than 1,000 packets sent by the client, as learned from PartOfAHorizontalPortScan events.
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
    orig_pkts|gt: 1000
  condition: selection
fields:
  - proto
  - id.resp_p
  - orig_pkts
falsepositives:
  - Benign events of the same shape (it hit none in training)
  - Chance resemblance, as the rule rests on few attack cases (8)
level: medium
rulegen:
  class: PartOfAHorizontalPortScan
  method: search
  training_cases: 8
  checksum: '41b9a467'
  examples:
    must_hit:
      - {proto: 'tcp', id.resp_p: 63798, orig_pkts: 1001}
    must_not_hit:
      - {proto: 'tcp', id.resp_p: 63798, orig_pkts: 1000}
      - {proto: 'other', id.resp_p: 63798, orig_pkts: 1001}
      - {proto: 'tcp', id.resp_p: 63799, orig_pkts: 1001}
