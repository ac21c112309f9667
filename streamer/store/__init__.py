"""What is kept on disk: the checkpoint, the journal and rejected records."""
