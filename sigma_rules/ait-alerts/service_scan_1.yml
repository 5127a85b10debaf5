title: Service scan or Wpscan - alert S-Flw-Nmp
id: 9864bbf9-34fc-5906-b25a-d64e6540d7ae
status: experimental
description: Detects events with alert S-Flw-Nmp, as learned from service_scan and wpscan events.
date: 2027-01-05
tags:
  - attack.discovery
  - attack.t1046
logsource:
  category: application
detection:
  selection:
    alert: 'S-Flw-Nmp'
  condition: selection
fields:
  - alert
falsepositives:
  - Benign events of the same shape (it hit none in training)
  - Chance resemblance, as the rule rests on few attack cases (17)
level: medium
rulegen:
  class: service_scan
  also_catches:
    - wpscan
  nature: indicator
  method: search
  training_cases: 17
  checksum: 'aa8f787a'
  examples:
    must_hit:
      - {alert: 'S-Flw-Nmp'}
    must_not_hit:
      - {alert: 'other'}
