"""Neural networks. A group's inputs put agents first, then any batch axes, then features.

Weights are drawn with NumPy, so building a network compiles nothing.
"""
