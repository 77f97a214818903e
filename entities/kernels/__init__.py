"""How an authored kernel is joined to its op."""
