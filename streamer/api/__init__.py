"""The Python API. Its public names are those of the `streamer` package itself."""
