"""Cells as numbers, times and labels."""
