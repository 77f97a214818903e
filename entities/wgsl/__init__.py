"""Reading the declarations of WGSL."""
