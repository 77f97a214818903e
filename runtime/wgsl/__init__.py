"""Kernels that are generated from references."""
