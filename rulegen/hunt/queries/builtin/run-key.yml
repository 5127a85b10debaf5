title: A process has a program run at every logon
description: A process sets a Run key, often just after it wrote the program. Installers do so too.
attack: T1547.001
actor: dropper
within: 10m

nodes:
  dropper: process
  program: file
  run-key: {type: registry, name: ['*\currentversion\run\*', '*\currentversion\runonce\*', '*\explorer\run\*']}

steps:
  sets a Run key:
    need: required
    do: dropper registry_set run-key
    via: 0
  writes a file first:
    need: optional
    do: dropper write program
    before: sets a Run key
