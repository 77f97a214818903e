"""Asking registries, and keeping only what their answers prove."""
