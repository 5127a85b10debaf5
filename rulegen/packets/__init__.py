"""Packet captures, AfterImage features, KitNET and the evidence for an alert."""
