"""The grammars of references and shapes, and what they mean."""
