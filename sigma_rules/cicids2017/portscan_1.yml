title: Portscan - payload byte rate up to 10 bytes per second
id: a019eeef-9ff4-530c-b4fb-8b896aef7b6d
status: experimental
description: Detects TCP flows with payload byte rate of at most 10 bytes per second and server's packet rate above 200 packets per second, as learned from Portscan events.
date: 2027-01-02
tags:
  - attack.discovery
  - attack.t1046
logsource:
  category: netflow
  product: cicflowmeter
detection:
  selection:
    Protocol: 6
    Flow_Bytes_s|lte: 10
    Bwd_Packets_s|gt: 200
  condition: selection
fields:
  - Protocol
  - Flow_Bytes_s
  - Bwd_Packets_s
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: Portscan
  method: search
  training_cases: 3495
  checksum: '044a25f5'
  examples:
    must_hit:
      - {Protocol: 6, Flow_Bytes_s: 10, Bwd_Packets_s: 201}
    must_not_hit:
      - {Protocol: 6, Flow_Bytes_s: 11, Bwd_Packets_s: 201}
      - {Protocol: 6, Flow_Bytes_s: 10, Bwd_Packets_s: 200}
      - {Protocol: 7, Flow_Bytes_s: 10, Bwd_Packets_s: 201}
