"""A run: consent, budgets, and choosing a proven kernel."""
