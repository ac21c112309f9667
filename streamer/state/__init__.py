"""A key's state: rows of floats with named fields, in a heap."""
