"""Distributions and special functions, as kernels and as arrays."""
