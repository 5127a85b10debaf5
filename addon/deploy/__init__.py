"""Rules onto a SIEM.

`compiled`, `plan`, `schedule`, `splunk_settings` and `splunk_target` also run inside Splunk, on Python 3.9.
"""
