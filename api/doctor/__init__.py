"""What `scellis doctor` tries."""
