"""The relay, as authors and subscribers use it."""
