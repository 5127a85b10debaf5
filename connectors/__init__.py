"""Splunk and Elastic wire formats: plain queries and dicts in and out."""
