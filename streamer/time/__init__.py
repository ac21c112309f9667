"""What time it is: for a stream, for a key, and in a zone."""
