"""The portable core: standard library and NumPy only, so that it runs inside Splunk on Python 3.9."""
