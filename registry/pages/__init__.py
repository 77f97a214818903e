"""The catalog's web pages: what each shows, and how it is rendered."""
