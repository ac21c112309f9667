"""Streams and peers that the mixture benchmarks share."""
