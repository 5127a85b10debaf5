title: Service scan - alert S-Smt-Rep
id: b3b24450-7c80-546f-9d56-8c14a210979b
status: experimental
description: Detects events with alert S-Smt-Rep, as learned from service_scan events.
date: 2027-01-05
tags:
  - attack.discovery
  - attack.t1046
logsource:
  category: application
detection:
  selection:
    alert: 'S-Smt-Rep'
  condition: selection
fields:
  - alert
falsepositives:
  - Benign events of the same shape (it hit none in training)
  - Chance resemblance, as the rule rests on few attack cases (9)
level: medium
rulegen:
  class: service_scan
  nature: indicator
  method: search
  training_cases: 9
  checksum: 'b9329490'
  examples:
    must_hit:
      - {alert: 'S-Smt-Rep'}
    must_not_hit:
      - {alert: 'other'}
