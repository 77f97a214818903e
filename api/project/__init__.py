"""A workspace's files and settings, and one operation's view of them."""
