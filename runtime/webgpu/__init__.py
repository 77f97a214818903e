"""The built-in back end."""
