title: Attack - process opened, target process lsass.exe, call trace has \dbgcore.dll or \comsvcs.dll
id: cdef16fa-497c-5c7d-bc2d-14c44df6604f
status: experimental
description: Detects events with event id 10 (process opened), target process lsass.exe, and call trace containing "\dbgcore.dll" or "\comsvcs.dll", as learned from attack events.
date: 2027-01-02
logsource:
  product: windows
  category: process_access
detection:
  selection:
    EventID: 10
    TargetImage|endswith: '\lsass.exe'
    CallTrace|contains:
      - '\dbgcore.dll'
      - '\comsvcs.dll'
  condition: selection
fields:
  - EventID
  - TargetImage
  - CallTrace
falsepositives:
  - Benign events of the same shape (it hit none in training)
  - Chance resemblance, as the rule rests on few attack cases (3)
level: medium
rulegen:
  class: attack
  method: contrast
  proposed: CallTrace contains "\dbgcore.dll"
  changes:
    - changed CallTrace contains "\dbgcore.dll" to CallTrace contains ("\dbgcore.dll", "\comsvcs.dll")
  training_cases: 3
  checksum: 'c1ea9a9c'
  examples:
    must_hit:
      - {EventID: 10, TargetImage: '\lsass.exe', CallTrace: '\dbgcore.dll'}
      - {EventID: 10, TargetImage: '\lsass.exe', CallTrace: '\comsvcs.dll'}
    must_not_hit:
      - {EventID: 11, TargetImage: '\lsass.exe', CallTrace: '\dbgcore.dll'}
      - {EventID: 10, TargetImage: 'other', CallTrace: '\dbgcore.dll'}
      - {EventID: 10, TargetImage: '\lsass.exe', CallTrace: 'other'}
