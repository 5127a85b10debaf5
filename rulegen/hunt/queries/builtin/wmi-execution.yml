title: WMI starts a program on someone's behalf
description: The WMI provider host starts a process, which is how a command sent over WMI, often from another host, is run.
attack: T1047
actor: payload
within: 10m

nodes:
  provider: {type: process, program: wmiprvse.exe}
  payload: {type: process, not_program: [werfault.exe, wmiprvse.exe, dismhost.exe]}
  child: process
  server: socket

steps:
  is started by WMI:
    need: required
    do: provider start payload
    via: 0
  starts another program:
    need: optional
    do: payload start child
    via: 0
  connects out:
    need: optional
    do: payload connect server
