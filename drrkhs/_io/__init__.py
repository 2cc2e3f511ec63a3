"""Saved files, with each format's own field lists."""
