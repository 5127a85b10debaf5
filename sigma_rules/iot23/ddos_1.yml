title: DDoS - port 80, at most 30 client bytes, TCP
id: e301ec36-2e89-5a62-ac1b-36651883fd60
status: experimental
description: Detects TCP flows to port 80 with at most 30 bytes sent by the client, as learned from DDoS events.
date: 2027-01-02
tags:
  - attack.impact
  - attack.t1498
logsource:
  product: zeek
  service: conn
detection:
  selection:
    proto: 'tcp'
    id.resp_p: 80
    orig_ip_bytes|lte: 30
  condition: selection
fields:
  - proto
  - id.resp_p
  - orig_ip_bytes
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: DDoS
  method: explainer
  proposed: orig_ip_bytes <= 30
  changes:
    - added proto = tcp
    - added id.resp_p = 80
  training_cases: 10076
  checksum: 'd7802676'
  examples:
    must_hit:
      - {proto: 'tcp', id.resp_p: 80, orig_ip_bytes: 30}
    must_not_hit:
      - {proto: 'tcp', id.resp_p: 80, orig_ip_bytes: 31}
      - {proto: 'other', id.resp_p: 80, orig_ip_bytes: 30}
      - {proto: 'tcp', id.resp_p: 81, orig_ip_bytes: 30}
