"""Splunk, through its SDK. These modules also run inside Splunk: Python 3.9, the standard library and splunklib."""
