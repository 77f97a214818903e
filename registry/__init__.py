"""The log, its index and HTTP app, and the client that verifies their answers."""
