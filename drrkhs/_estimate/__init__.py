"""One eager call from raw samples to a tuned estimate."""
