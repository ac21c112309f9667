"""A discrete Bayes net: the structure is given, and each key learns its own tables."""

from streamer.families.network.family import Network, NetworkSettings

__all__ = ["Network", "NetworkSettings"]
