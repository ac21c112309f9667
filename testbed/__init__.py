"""What the tests and the benchmarks both need, so that neither imports the other."""
