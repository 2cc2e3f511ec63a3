"""What people do with a ratio: weights, means, divergences and tests."""
