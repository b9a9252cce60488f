"""Comparing runs on one HTML page."""
