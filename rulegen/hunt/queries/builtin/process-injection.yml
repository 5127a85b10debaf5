title: A process runs its code inside another
description: >
  A thread is started in another process, at an address that no file backs or at the loader, which then loads a library.
attack: T1055
actor: injector
within: 1h

nodes:
  injector: process
  victim: process
  child: process
  server: socket

steps:
  starts a thread in another process:
    need: required
    do: injector remote_thread victim
    via: 0
    detail: ['', '*\kernel32.dll']
  opens it for writing first:
    need: optional
    weight: 2
    do: injector access victim
    via: 0
    all_rights: [vm_write, vm_operation]
    before: starts a thread in another process
    within: 1m
  the victim starts a program:
    need: optional
    do: victim start child
    via: 0
    after: starts a thread in another process
  the victim connects out:
    need: optional
    do: victim connect server
    via: 0
    after: starts a thread in another process
