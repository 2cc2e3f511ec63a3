"""One fit, or a path of fits, from two samples."""
