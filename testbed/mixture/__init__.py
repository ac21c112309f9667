"""Streams and peers for the mixture's tests and benchmarks."""
