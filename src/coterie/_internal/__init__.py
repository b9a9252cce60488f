"""Plumbing that the rest of the package uses, and that is not for users."""
