"""Other libraries' environments, adapted to `Environment`."""
