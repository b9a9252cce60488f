"""Users' own PettingZoo environments, taken in as they are.

Workers import this package, so nothing in it may import JAX.
"""

from coterie.envs.adapters.pettingzoo.environment import PettingZooEnvironment
from coterie.envs.adapters.pettingzoo.making import hush

__all__ = ["PettingZooEnvironment", "hush"]
