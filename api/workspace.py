"""A workspace: the operations that the CLI and Python programs share."""
