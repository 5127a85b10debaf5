title: A process reads the memory of LSASS
description: >
  A process singles out LSASS and gets a handle that can read, clone or inject into it. Listing processes takes the same
  rights, but asks for them on every process at once, from one place in the code. The name, folder and account of the
  reader, and whether a file is written, decide nothing.
attack: T1003.001
actor: reader
within: 1h

nodes:
  reader: process
  lsass: {type: process, name: lsass.exe}
  dump: file
  injector: process
  credential-library: {type: file, program: [samlib.dll, vaultcli.dll, cryptdll.dll]}

steps:
  opens LSASS for its memory:
    need: required
    via: 0
    any:
      # MiniDumpWriteDump opens the process that it dumps, whatever else the caller is doing.
      - do: reader access lsass
        rights: vm_read
        detail: &dump-library ['*\dbgcore.dll+*', '*\dbghelp.dll+*']
      # A right to read it or to clone it, asked of LSASS alone. Every new process is opened by its parent and by CSRSS.
      - do: reader access lsass
        rights: [vm_read, create_process]
        others: &alone {at_most: 9, within: 2s}
        target_older_than: 5s
        not_event: 'Security *'
        # The call trace shows Windows at its own work: a service opens whoever calls it over RPC, and CSRSS, WMI, the
        # performance counters and Defender open processes as they come. The next way holds even for those.
        not_detail:
          - '*\rpcrt4.dll+*'
          - '*\csrsrv.dll+*'
          - '*\cimwin32.dll+*'
          - '*\perfproc.dll+*'
          - '*\mpengine.dll+*'
          - '*\mpsvc.dll+*'
      - do: reader access lsass
        rights: [vm_read, create_process]
        others: *alone
        target_older_than: 5s
        detail: &unbacked '*UNKNOWN(0*'
      # The right to copy its handles yields a full handle to LSASS itself.
      - do: reader access lsass
        rights: dup_handle
        others: {at_most: 2, within: 2s}
        detail: *unbacked
      # Secondary Logon is tricked into taking LSASS for its caller, and leaks its handles.
      - do: reader access lsass
        rights: dup_handle
        detail: '*\seclogon.dll+*'
      # Code planted in LSASS hands a handle out.
      - do: lsass access reader
        rights: dup_handle
        detail: *unbacked
      # A thread is started in it, in code that no file backs.
      - do: reader remote_thread lsass
        detail: ''
      # The Security log audits handles to LSASS alone and has no call trace, so a listing and an agent look like a dump.
      # Only a new process counts there, long after start-up, that asks for every right or for nothing but to read.
      - do: reader access lsass
        event: Security 4656
        all_rights: 0x1fffff
        source_younger_than: 1m
        target_older_than: 10m
      - do: reader access lsass
        event: Security 4656
        rights: vm_read
        not_rights: query_information
        source_younger_than: 1m
        target_older_than: 10m

  calls the dump library on it:
    need: optional
    weight: 4
    do: reader access lsass
    via: 0
    rights: vm_read
    detail: *dump-library
  asks from code that no file backs:
    need: optional
    weight: 2
    do: reader access lsass
    via: 0
    rights: [vm_read, create_process, dup_handle]
    others: *alone
    detail: *unbacked
  writes a file right after:
    need: optional
    do: reader write dump
    via: 0
    after: opens LSASS for its memory
    within: 10s
  loads a library for credentials:
    need: optional
    do: reader load credential-library
    via: 0
    before: opens LSASS for its memory
    within: 1m
  runs injected code:
    need: optional
    do: injector remote_thread reader
    via: 0
    detail: ''
    before: opens LSASS for its memory
