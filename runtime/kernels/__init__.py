"""Launching a kernel for one call."""
