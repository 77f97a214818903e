"""Tells subscribers of each release, and keeps what they report from their own devices."""
