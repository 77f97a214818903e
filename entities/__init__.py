"""Names, records, every parser, the authoring check and errors."""
