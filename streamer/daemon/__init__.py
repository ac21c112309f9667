"""The long-running process: its loop, its output thread, and the care of its state."""
