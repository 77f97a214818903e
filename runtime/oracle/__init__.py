"""References, evaluated on the host."""
