"""Scellis: a content-addressed registry and lockfile resolver for GPU kernels."""
