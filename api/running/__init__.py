"""Loaded entities, devices and streams."""
