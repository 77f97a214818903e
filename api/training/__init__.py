"""Running a training recipe."""
