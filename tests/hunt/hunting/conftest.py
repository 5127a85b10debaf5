from tests.siem.conftest import lab, own_profiles, run, splunk  # noqa: F401
