"""Robots in a walled arena, who see it through ray-cast cameras."""
