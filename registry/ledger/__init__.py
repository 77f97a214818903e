"""The log in its storage, and the index that answers questions about it."""
