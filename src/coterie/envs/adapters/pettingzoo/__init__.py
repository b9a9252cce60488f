"""Users' own PettingZoo environments. Worker processes import this, so it must not import JAX."""

from coterie.envs.adapters.pettingzoo.environment import PettingZooEnvironment

__all__ = ["PettingZooEnvironment"]
