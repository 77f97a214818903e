"""Blocks with a checked signature, and each taxonomy's skeleton."""
