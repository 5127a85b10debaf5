title: SSH-Patator - port 22, payload byte rate up to 2,000 bytes per second
id: 489c86ef-6e7c-5930-a53a-3fcdf8816a3f
status: experimental
description: Detects TCP flows to port 22 with payload byte rate of at most 2,000 bytes per second, as learned from SSH-Patator events.
date: 2027-01-02
tags:
  - attack.credential-access
  - attack.t1110.001
logsource:
  category: netflow
  product: cicflowmeter
detection:
  selection:
    Protocol: 6
    Dst_Port: 22
    Flow_Bytes_s|lte: 2000
  condition: selection
fields:
  - Protocol
  - Dst_Port
  - Flow_Bytes_s
falsepositives:
  - Benign events of the same shape (it hit none in training)
level: medium
rulegen:
  class: SSH-Patator
  method: search
  training_cases: 2075
  checksum: '07488145'
  examples:
    must_hit:
      - {Protocol: 6, Dst_Port: 22, Flow_Bytes_s: 2000}
    must_not_hit:
      - {Protocol: 6, Dst_Port: 22, Flow_Bytes_s: 2001}
      - {Protocol: 7, Dst_Port: 22, Flow_Bytes_s: 2000}
      - {Protocol: 6, Dst_Port: 23, Flow_Bytes_s: 2000}
