"""Reading what earlier releases stored. Each module knows one old format, and nothing else does."""
