"""What every family is built on: its interface, its settings and the loop that runs it."""
