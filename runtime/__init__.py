"""Devices, the JavaScript sandbox, the NumPy oracle, WGSL generation and the worker."""
