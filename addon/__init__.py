"""Deploying, enriching and the Splunk app. Adds commands through the `rulegen.commands` entry points."""
