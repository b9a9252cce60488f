"""Training: the loop, its collectors, and a run's life from its folder to its last checkpoint."""
