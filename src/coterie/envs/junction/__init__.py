"""The traffic junction: blind cars that must talk to avoid each other."""
