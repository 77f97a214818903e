"""Reading, editing and writing YAML."""
