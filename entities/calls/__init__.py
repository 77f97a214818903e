"""One call, held to a signature."""
