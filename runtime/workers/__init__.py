"""Killable worker processes, and the messages to them."""
