title: A signed part of Windows runs a script that starts a program
description: >
  A program that is trusted for another purpose loads a script engine and then starts a process, which is how scripts get
  past application control.
attack: [T1218.001, T1218.005, T1218.010, T1220]
actor: proxy
within: 10m

nodes:
  proxy: {type: process, program: [mshta.exe, regsvr32.exe, hh.exe, wmic.exe, rundll32.exe, msxsl.exe, cmstp.exe]}
  engine: {type: file, program: [jscript.dll, jscript9.dll, vbscript.dll, scrobj.dll]}
  payload: {type: process, not_program: [conhost.exe, werfault.exe]}
  server: socket

steps:
  loads a script engine:
    need: required
    do: proxy load engine
    via: 0
  starts a program:
    need: required
    do: proxy start payload
    via: 0
    after: loads a script engine
  fetches from the network:
    need: optional
    do: proxy connect server
    via: 0
