title: Dirb, Service scan or Wpscan - alert W-All-Mul3
id: a6bc1de4-c068-58b1-b66e-47ce08699e53
status: experimental
description: Detects events with alert W-All-Mul3, as learned from dirb, service_scan and wpscan events.
date: 2027-01-05
tags:
  - attack.discovery
  - attack.t1046
logsource:
  category: application
detection:
  selection:
    alert: 'W-All-Mul3'
  condition: selection
fields:
  - alert
falsepositives:
  - Benign events of the same shape (it hit none in training)
  - Chance resemblance, as the rule rests on few attack cases (15)
level: medium
rulegen:
  class: dirb
  also_catches:
    - service_scan
    - wpscan
  nature: indicator
  method: search
  training_cases: 15
  checksum: '09b990bb'
  examples:
    must_hit:
      - {alert: 'W-All-Mul3'}
    must_not_hit:
      - {alert: 'other'}
