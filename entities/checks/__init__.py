"""The authoring check."""
