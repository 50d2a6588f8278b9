"""Self-tuning fits: Gaussian processes, averaged, and written in the Bernstein basis."""
