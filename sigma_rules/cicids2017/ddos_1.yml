title: DDoS - port 80, largest client payload up to 50 bytes
id: 7a3d2155-5841-5d6f-ae85-07f7d9d80bd4
status: experimental
description: Detects TCP flows to port 80 with largest payload from the client of at most 50 bytes and spread of the server's payload sizes above 500 bytes, as learned from DDoS events.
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
    Fwd_Packet_Length_Max|lte: 50
    Bwd_Packet_Length_Std|gt: 500
  condition: selection
fields:
  - Protocol
  - Dst_Port
  - Fwd_Packet_Length_Max
  - Bwd_Packet_Length_Std
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: DDoS
  method: search
  training_cases: 3503
  checksum: '53c052c4'
  examples:
    must_hit:
      - {Protocol: 6, Dst_Port: 80, Fwd_Packet_Length_Max: 50, Bwd_Packet_Length_Std: 501}
    must_not_hit:
      - {Protocol: 6, Dst_Port: 80, Fwd_Packet_Length_Max: 51, Bwd_Packet_Length_Std: 501}
      - {Protocol: 6, Dst_Port: 80, Fwd_Packet_Length_Max: 50, Bwd_Packet_Length_Std: 500}
      - {Protocol: 7, Dst_Port: 80, Fwd_Packet_Length_Max: 50, Bwd_Packet_Length_Std: 501}
      - {Protocol: 6, Dst_Port: 81, Fwd_Packet_Length_Max: 50, Bwd_Packet_Length_Std: 501}
