"""The environments: JAX worlds, MuJoCo robots and anything that speaks PettingZoo."""
