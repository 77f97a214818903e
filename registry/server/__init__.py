"""The HTTP app, and the work behind its endpoints."""
