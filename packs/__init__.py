"""The Pack format, keys, signatures, the four gates, the content store and core."""
