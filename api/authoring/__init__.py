"""From a new entity to its proofs and its release."""
