"""State in memory, and the path of a batch through the models."""
