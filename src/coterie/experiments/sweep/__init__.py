"""Training every combination of environments, algorithms, settings and seeds."""
