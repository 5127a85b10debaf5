title: Attack - process opened, target process lsass.exe, access mask 0x1010 or 0x1fffff
id: 5832952e-c334-5a5e-82a4-ede9d0bb29a3
status: experimental
description: Detects events with event id 10 (process opened), target process lsass.exe, and access mask 0x1010 or 0x1fffff, as learned from attack events.
date: 2027-01-02
logsource:
  product: windows
  category: process_access
detection:
  selection:
    EventID: 10
    TargetImage|endswith: '\lsass.exe'
    GrantedAccess:
      - '0x1010'
      - '0x1fffff'
  condition: selection
fields:
  - EventID
  - TargetImage
  - GrantedAccess
falsepositives:
  - Benign events of the same shape (it hit none in training)
  - Chance resemblance, as the rule rests on few attack cases (3)
level: medium
rulegen:
  class: attack
  method: contrast
  proposed: GrantedAccess = 0x1fffff
  changes:
    - changed GrantedAccess = 0x1fffff to GrantedAccess in (0x1010, 0x1fffff)
  training_cases: 3
  checksum: 'ab5cb513'
  examples:
    must_hit:
      - {EventID: 10, TargetImage: '\lsass.exe', GrantedAccess: '0x1010'}
      - {EventID: 10, TargetImage: '\lsass.exe', GrantedAccess: '0x1fffff'}
    must_not_hit:
      - {EventID: 11, TargetImage: '\lsass.exe', GrantedAccess: '0x1010'}
      - {EventID: 10, TargetImage: 'other', GrantedAccess: '0x1010'}
      - {EventID: 10, TargetImage: '\lsass.exe', GrantedAccess: 'other'}
