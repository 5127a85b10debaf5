title: A server or a document starts a shell
description: >
  A web server, a Java service or an Office program starts a command interpreter, as after an exploit, a web shell or a
  macro.
attack: [T1190, T1505.003, T1204.002, T1059]
actor: shell
within: 10m

nodes:
  exploited:
    type: process
    program: [w3wp.exe, httpd*, apache2, nginx*, php*, 'tomcat*', java, java.exe, winword.exe, excel.exe, powerpnt.exe]
  shell:
    type: process
    program: [cmd.exe, powershell.exe, pwsh*, wscript.exe, cscript.exe, mshta.exe, sh, bash, dash, zsh]
  child: process
  server: socket

steps:
  is started by a server or a document:
    need: required
    do: exploited start shell
    via: 0
  runs a command:
    need: optional
    do: shell start child
    via: 0
  connects out:
    need: optional
    weight: 2
    do: shell connect server
