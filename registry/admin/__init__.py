"""What an operator does straight on the storage, beside running servers."""
