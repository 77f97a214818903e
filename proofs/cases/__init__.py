"""The calls that a proof tries, made from the record alone."""
