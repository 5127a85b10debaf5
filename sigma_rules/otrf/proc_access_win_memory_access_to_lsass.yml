title: Memory Access To Lsass.EXE
id: 132bc4bd-a236-5ceb-91b1-72820d1314ba
status: experimental
description: Detects a process opening lsass.exe with rights to read or write its memory and a call through dbgcore.DLL.
author: rulegen
date: 2027-01-05
logsource:
  category: process_access
  product: windows
detection:
  selection_target:
    TargetImage|endswith: '\lsass.exe'
  selection_rights:
    GrantedAccess:
      - '0x1fffff'
      - '0x1010'
      - '0x1038'
      - '0x1438'
      - '0x143a'
      - '0x1f0fff'
      - '0x1f1fff'
      - '0x1f3fff'
  selection_trace:
    CallTrace|contains: 'dbgcore.DLL'
  condition: all of selection_*
falsepositives:
  - Security products, debuggers and crash reporting
level: high
rulegen:
  method: recording
  training_cases: 1
  nature: behaviour
  kept:
    - 'The target lsass.exe, rights to read or write its memory, and a call through dbgcore.DLL: without that, it is another action.'
    - Added a call through dbgcore.DLL, as the baseline has the rest.
  dropped:
    - 'Which program did it; addresses in the call trace: the next attack can differ in these.'
    - 'A call through comsvcs.dll, a call through rundll32.exe and the rights 0x1fffff: the baseline stays out without them, and each further test lets a variant pass.'
  examples:
    must_hit:
      - {TargetImage: 'C:\Windows\System32\lsass.exe', GrantedAccess: '0x1fffff', CallTrace: 'dbgcore.DLL'}
      - {TargetImage: 'C:\Windows\System32\lsass.exe', CallTrace: 'dbgcore.DLL', GrantedAccess: '0x1f3fff'}
    must_not_hit:
      - {TargetImage: 'C:\Windows\System32\lsass.exe', GrantedAccess: '0x1fffff', CallTrace: 'C:\Windows\System32\ntdll.dll+9d204'}
      - {TargetImage: 'C:\Windows\System32\lsass.exe', GrantedAccess: '0x1000', CallTrace: 'dbgcore.DLL'}
      - {TargetImage: 'C:\Windows\System32\svchost.exe', GrantedAccess: '0x1fffff', CallTrace: 'dbgcore.DLL'}
