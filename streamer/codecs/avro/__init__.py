"""Avro records as JSON, which the rest of the program reads like any other."""
