"""Typed settings, from YAML and flags."""
