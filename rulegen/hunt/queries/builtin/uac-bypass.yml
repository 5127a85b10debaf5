title: A user's shell handler is hijacked to gain administrator rights
description: >
  A process sets, in the user's own registry, a handler or variable that a self-elevating part of Windows will run, and a
  program then starts with high integrity.
attack: T1548.002
actor: hijacker
within: 10m

nodes:
  hijacker: process
  handler:
    type: registry
    name:
      - '*classes\ms-settings\shell\open\command*'
      - '*classes\mscfile\shell\open\command*'
      - '*classes\exefile\shell\runas\command*'
      - '*classes\folder\shell\open\command*'
      - '*classes\launcher.systemsettings\shell\open\command*'
      - '*\environment\windir'
    not_name: 'HKLM\*'
  elevated: process

steps:
  sets a handler that runs elevated:
    need: required
    do: hijacker registry_set handler
    via: 0
  a program starts with high integrity:
    need: optional
    do: hijacker start elevated
    detail: high
    after: sets a handler that runs elevated
    within: 2m
