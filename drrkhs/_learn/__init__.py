"""Learning a kernel from a subsample, by the Laplace evidence."""
