"""A workspace's proofs as pytest items."""
