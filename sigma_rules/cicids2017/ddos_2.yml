title: DDoS - port 80, spread of server payload sizes over 1,700 bytes
id: a6084ccc-185c-5226-8e45-485111c17afe
status: experimental
description: Detects TCP flows to port 80 with spread of the server's payload sizes above 1,700 bytes and largest payload of at most 5,820 bytes, as learned from DDoS events.
date: 2027-01-02
tags:
  - attack.impact
  - attack.t1498
logsource:
  category: netflow
  product: cicflowmeter
detection:
  selection:
    Protocol: 6
    Dst_Port: 80
    Bwd_Packet_Length_Std|gt: 1700
    Packet_Length_Max|lte: 5820
  condition: selection
fields:
  - Protocol
  - Dst_Port
  - Bwd_Packet_Length_Std
  - Packet_Length_Max
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: DDoS
  method: search
  training_cases: 693
  checksum: '1ca80474'
  examples:
    must_hit:
      - {Protocol: 6, Dst_Port: 80, Bwd_Packet_Length_Std: 1701, Packet_Length_Max: 5820}
    must_not_hit:
      - {Protocol: 6, Dst_Port: 80, Bwd_Packet_Length_Std: 1700, Packet_Length_Max: 5820}
      - {Protocol: 6, Dst_Port: 80, Bwd_Packet_Length_Std: 1701, Packet_Length_Max: 5821}
      - {Protocol: 7, Dst_Port: 80, Bwd_Packet_Length_Std: 1701, Packet_Length_Max: 5820}
      - {Protocol: 6, Dst_Port: 81, Bwd_Packet_Length_Std: 1701, Packet_Length_Max: 5820}
