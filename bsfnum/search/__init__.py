"""Neural ensemble search: train a pool of architectures, and keep those that work best together."""
