"""Gaussian mixtures, learned online."""

from streamer.families.gmm.family import Gmm, GmmSettings

__all__ = ["Gmm", "GmmSettings"]
