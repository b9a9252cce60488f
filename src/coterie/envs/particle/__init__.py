"""Worlds of discs on a plane, with the physics of the multi-agent particle environments."""
