"""The rights in a Windows process handle's access mask."""

RIGHTS = {
    "terminate": 0x1,
    "create_thread": 0x2,
    "vm_operation": 0x8,
    "vm_read": 0x10,
    "vm_write": 0x20,
    "dup_handle": 0x40,
    "create_process": 0x80,
    "set_quota": 0x100,
    "set_information": 0x200,
    "query_information": 0x400,
    "suspend_resume": 0x800,
    "query_limited_information": 0x1000,
}
