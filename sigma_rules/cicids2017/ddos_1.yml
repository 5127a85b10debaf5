title: DDoS - at most 20 ACK packets, variance of payload sizes over 1,200,000, TCP
id: 9ca6c0d6-b7f9-5d01-96da-e492a16ab098
status: experimental
description: Detects TCP flows with at most 20 ACK packets and variance of the payload sizes above 1,200,000, as learned from DDoS events.
date: 2027-01-05
tags:
  - attack.impact
  - attack.t1498
logsource:
  category: netflow
  product: cicflowmeter
detection:
  selection:
    Protocol: 6
    ACK_Flag_Count|lte: 20
    Packet_Length_Variance|gt: 1200000
  condition: selection
fields:
  - Protocol
  - ACK_Flag_Count
  - Packet_Length_Variance
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: DDoS
  nature: indicator
  method: search
  training_cases: 3504
  checksum: 'ac765384'
  examples:
    must_hit:
      - {Protocol: 6, ACK_Flag_Count: 20, Packet_Length_Variance: 1200001}
    must_not_hit:
      - {Protocol: 6, ACK_Flag_Count: 21, Packet_Length_Variance: 1200001}
      - {Protocol: 6, ACK_Flag_Count: 20, Packet_Length_Variance: 1200000}
      - {Protocol: 7, ACK_Flag_Count: 20, Packet_Length_Variance: 1200001}
