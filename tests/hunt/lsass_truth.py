"""Which process read LSASS for credentials in the OTRF captures: model-labelled, from event 10 and the notes."""

DUMPERS = {
    "metasploit_comsvcs_lsass_memory_dump": ("rundll32.exe", 7580),
    "metasploit_logonpasswords_lsass_memory_dump": ("svchost.exe", 1400),
    "metasploit_out-minidump_lsass_memory_dump": ("winx64_payload.exe", 2820),
    "metasploit_procdump_lsass_memory_dump": ("procdump64.exe", 5804),
    "psh_lsass_memory_dump_comsvcs": ("rundll32.exe", 4824),
    "empire_mimikatz_logonpasswords": ("powershell.exe", 1648),
}
UNSCORED = ("empire_over_pth_patch_lsass", "empire_mimikatz_sam_access")
