title: Escalated sudo command or Attacker change user - alert W-Aut-Uid
id: e3e82ebd-d274-5e6c-be36-a0c0e4a8ed4b
status: experimental
description: Detects events with alert W-Aut-Uid, as learned from escalated_sudo_command and attacker_change_user events.
date: 2027-01-05
logsource:
  category: application
detection:
  selection:
    alert: 'W-Aut-Uid'
  condition: selection
fields:
  - alert
falsepositives:
  - Benign events of the same shape (it hit none in training)
  - Chance resemblance, as the rule rests on few attack cases (5)
level: medium
rulegen:
  class: escalated_sudo_command
  also_catches:
    - attacker_change_user
  nature: indicator
  method: search
  training_cases: 5
  checksum: '41fc4f37'
  examples:
    must_hit:
      - {alert: 'W-Aut-Uid'}
    must_not_hit:
      - {alert: 'other'}
