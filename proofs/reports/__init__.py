"""What proofs found, as text, JUnit XML, plots and golden files."""
