"""Vectorising a host environment: one written in plain Python, which steps one copy at a time.

An adapter subclasses `EnvCopy` and `HostEnvironment`. Worker processes import this package and
the adapter, so neither may import JAX.
"""
