"""Measuring fits, and choosing one from a path."""
