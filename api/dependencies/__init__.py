"""Locking, fetching, changing and inspecting what a workspace uses."""
