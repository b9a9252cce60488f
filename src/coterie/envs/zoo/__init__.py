"""Users' own PettingZoo environments, taken in as they are.

Workers import this package, so nothing in it may import JAX.
"""

from coterie.envs.zoo.environment import ZooEnvironment
from coterie.envs.zoo.making import hush

__all__ = ["ZooEnvironment", "hush"]
