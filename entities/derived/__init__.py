"""Ops that nobody writes: for gradients, fusion and reducers."""
