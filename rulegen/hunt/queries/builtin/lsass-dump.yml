title: A process reads the memory of LSASS
description: >
  A process singles out LSASS and gets a handle that can read, clone or inject into it. Listing processes takes the same
  rights, but asks for them on every process in turn, from one place in the code. The name, folder and account of the
  reader, and whether a file is written, decide nothing.
attack: T1003.001
actor: reader
within: 1h

nodes:
  reader: process
  lsass: {type: process, name: '*\system32\lsass.exe'}
  dump: file
  injector: process
  library: {type: file, program: [dbgcore.dll, dbghelp.dll, samlib.dll, vaultcli.dll, cryptdll.dll]}

steps:
  opens LSASS for its memory:
    need: required
    via: 0
    any:
      # MiniDumpWriteDump opens the process that it dumps, whatever else the caller is doing.
      - do: reader access lsass
        rights: vm_read
        detail: &dump-library ['*\dbgcore.dll+*', '*\dbghelp.dll+*']

      # A right to read it or to clone it, asked of LSASS alone, and not by the processes that start Windows.
      - do: reader access lsass
        rights: [vm_read, create_process]
        others: &alone {at_most: 9, within: 2s, then: 1m}
        not_at_start_up: 5m
        not_event: 'Security *'
        # The call trace shows Windows at its own work: a service opens whoever calls it over RPC; CSRSS, WMI, the
        # performance counters and Defender open processes as they come; and .NET reads their lists of modules.
        not_detail: &windows-at-work
          - '*\system32\rpcrt4.dll+*'
          - '*\syswow64\rpcrt4.dll+*'
          - '*\system32\csrsrv.dll+*'
          - '*\wbem\cimwin32.dll+*'
          - '*\system32\perfproc.dll+*'
          - '*\windows defender*\mpengine.dll+*'
          - '*\windows defender*\mprtp.dll+*'
          - '*\windows defender*\mpsvc.dll+*'
          - &dot-net '*\assembly\nativeimages*\system.ni.dll+*'
      # Code that no file backs counts even there.
      - do: reader access lsass
        rights: [vm_read, create_process]
        others: *alone
        not_at_start_up: 5s
        detail: &unbacked '*UNKNOWN(0*'
        not_detail: *dot-net
      # .NET hands its caller only handles with every right.
      - do: reader access lsass
        all_rights: [vm_read, vm_write]
        others: *alone
        detail: *dot-net

      # The right to copy its handles yields a full handle to LSASS itself.
      - do: reader access lsass
        rights: dup_handle
        others: &quite-alone {at_most: 2, within: 2s, then: 1m}
        not_at_start_up: 5m
        detail: '*+*'
        not_detail: *windows-at-work
      - do: reader access lsass
        rights: dup_handle
        others: *quite-alone
        not_at_start_up: 5s
        detail: *unbacked
      # Secondary Logon is tricked into taking LSASS for its caller, and leaks its handles.
      - do: reader access lsass
        rights: dup_handle
        detail: '*\system32\seclogon.dll+*'
      # Code planted in LSASS hands a handle out. LSASS itself does so to each client that logs on.
      - do: lsass access reader
        rights: dup_handle
        detail: *unbacked
        not_detail: '*\system32\sspisrv.dll+*'
      # A thread is started in it, in code that no file backs.
      - do: reader remote_thread lsass
        detail: ''

      # The Security log audits handles to LSASS alone and has no call trace, so a listing and an agent look like a dump.
      # Only a new process counts there, which asks for nothing but to read, or for every right.
      - do: reader access lsass
        event: Security 4656
        rights: vm_read
        not_rights: query_information
        source_younger_than: 1m
        not_at_start_up: 10m
      - do: reader access lsass
        event: Security 4656
        all_rights: 0x1fffff
        source_younger_than: 1m
        not_at_start_up: 10m

  # The rest only ranks the matches.
  calls the dump library on it:
    need: optional
    weight: 8
    do: reader access lsass
    via: 0
    rights: vm_read
    detail: *dump-library
  asks for other rights than a listing does:
    need: optional
    weight: 2
    via: 0
    others: *alone
    any:
      - {do: reader access lsass, rights: vm_read, not_rights: query_information}
      - {do: reader access lsass, rights: [vm_write, create_process, dup_handle]}
  asks from code that no file backs:
    need: optional
    do: reader access lsass
    via: 0
    rights: [vm_read, create_process, dup_handle]
    others: *alone
    detail: *unbacked
  asks soon after it starts:
    need: optional
    weight: 2
    do: reader access lsass
    via: 0
    rights: [vm_read, create_process, dup_handle]
    others: *alone
    source_younger_than: 1m
  writes a file right after:
    need: optional
    do: reader write dump
    via: 0
    after: opens LSASS for its memory
    within: 10s
  loads a library for dumps or credentials:
    need: optional
    weight: 2
    do: reader load library
    via: 0
    before: opens LSASS for its memory
    within: 1m
  runs injected code:
    need: optional
    do: injector remote_thread reader
    via: 0
    detail: ''
    before: opens LSASS for its memory
