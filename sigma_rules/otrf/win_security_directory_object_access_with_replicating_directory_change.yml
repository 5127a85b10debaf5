title: Directory Object Access With Replicating Directory Changes Right - Security
id: 5d37a82d-b896-5e82-966e-31175c81fcc2
status: experimental
description: Detects the event 'Directory object access' with the right 'Replicating Directory Changes' and AccessMask 0x100. It leaves out computers' own accounts.
author: rulegen
date: 2027-01-05
logsource:
  product: windows
  service: security
detection:
  selection_event:
    EventID: 4662
    AccessMask: '0x100'
  selection_rights:
    Properties|contains:
      - '1131f6aa-9c07-11d1-f79f-00c04fc2dcd2'
      - '1131f6ad-9c07-11d1-f79f-00c04fc2dcd2'
      - '89e95b76-444d-4c62-991a-0facbeda640c'
  filter_main_machine_accounts:
    SubjectUserName|endswith: '$'
  condition: all of selection_* and not 1 of filter_main_*
falsepositives:
  - Administrators or software that do the same for a legitimate reason
level: high
rulegen:
  method: recording
  training_cases: 1
  nature: behaviour
  kept:
    - 'Event 4662, the right ''Replicating Directory Changes'' and AccessMask 0x100: without that, it is another action.'
    - A filter for computers' own accounts.
  dropped:
    - 'Accounts, hosts, addresses and ids: the next attack can differ in these.'
  examples:
    must_hit:
      - {EventID: '4662', Properties: '1131f6aa-9c07-11d1-f79f-00c04fc2dcd2', AccessMask: '0x100'}
      - {EventID: '4662', AccessMask: '0x100', Properties: '89e95b76-444d-4c62-991a-0facbeda640c'}
    must_not_hit:
      - {EventID: '4662', Properties: '1131f6aa-9c07-11d1-f79f-00c04fc2dcd2', AccessMask: '0x1'}
      - {EventID: '4662', Properties: '{bf967aba-0de6-11d0-a285-00aa003049e2}', AccessMask: '0x100'}
      - {EventID: '4662', Properties: '1131f6aa-9c07-11d1-f79f-00c04fc2dcd2', AccessMask: '0x100', SubjectUserName: 'SERVER$'}
