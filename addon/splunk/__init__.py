"""What runs inside Splunk, on Python 3.9 or later, with splunklib and perhaps NumPy."""
