"""JSON records and JSON Lines."""
