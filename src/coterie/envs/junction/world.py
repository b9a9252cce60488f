"""`traffic-junction`, by the rules of IC3Net (Singh et al. 2019), with a vision of 0.

Cars arrive at random, follow fixed routes, and choose only between gas and brake. Each sees its own
cell and no other, so they must talk to keep apart.
"""

from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from pydantic import Field

from coterie._internal.options import Options
from coterie.envs.base import Frames
from coterie.envs.junction.roads import LEVELS
from coterie.envs.world import World
from coterie.spec import Actions, EnvSpec, Group, View

GAS, BRAKE = 0, 1
AGE_PENALTY, CRASH_PENALTY = 0.01, 10.0


class TrafficJunctionOptions(Options):
    level: Literal["easy", "medium", "hard"] = "easy"
    """Two one-way roads and 5 cars; two two-way roads and 10; or four such roads and 20."""
    arrival_chance: Annotated[float, Field(gt=0, le=1)] | None = None
    """That an entry admits a car in a step. Unset: 0.3, 0.2 or 0.05, by level."""


class Traffic(NamedTuple):
    """An agent is a place for one car, which a later car may take."""

    present: Bool[Array, " cars"]
    route: Int[Array, " cars"]
    progress: Int[Array, " cars"]  # cells along the route
    age: Int[Array, " cars"]
    last_action: Int[Array, " cars"]
    crashed: Bool[Array, ""]  # whether any two have, in this episode
    cars_through: Int[Array, ""]


class TrafficJunction(World):
    fps = 4
    dials = ("arrival_chance",)

    def __init__(self, options: TrafficJunctionOptions) -> None:
        self.options, self.level = options, (level := LEVELS[options.level])
        self.horizon = level.steps
        self.arrival_chance = options.arrival_chance or level.arrival_chance
        by_entry = level.routes()
        routes = [route for own in by_entry for route in own]
        self.entries, self.cells = len(by_entry), sorted({cell for x in routes for cell in x})
        self.route_lengths = np.array([len(route) for route in routes])
        self.route_cells = np.zeros((len(routes), self.route_lengths.max() + 1), np.int32)
        for row, route in zip(self.route_cells, routes, strict=True):
            row[: len(route)] = [*map(self.cells.index, route)]
        seen = spaces.Dict(
            cell=spaces.Discrete(len(self.cells)),
            last_action=spaces.Discrete(2),
            route=spaces.Box(0, 1, (1,)),  # its number, scaled
            shares_cell=spaces.MultiBinary(1),
        )
        names = (
            *(f"({row}, {column})" for row, column in self.cells),
            *("gas", "brake"),
            "route",
            "shares_cell",
        )
        cars = tuple(f"car_{index}" for index in range(level.cars))
        self.spec = EnvSpec((Group(cars, seen, spaces.Discrete(2)),), interchangeable=True)
        self.observation_names = dict.fromkeys(cars, names)

    def reset(self, key: PRNGKeyArray) -> Traffic:
        zeros = jnp.zeros(self.level.cars, jnp.int32)
        return Traffic(zeros > 0, zeros, zeros, zeros, zeros, jnp.array(False), jnp.array(0))

    def step(self, state: Traffic, actions: Actions, key: PRNGKeyArray) -> tuple[Traffic, Array]:
        action = actions[0].argmax(-1)
        progress = state.progress + (state.present & (action == GAS))
        leaves = state.present & (progress == jnp.asarray(self.route_lengths)[state.route])
        stays = state.present & ~leaves
        arrives, route = self._arrivals(stays, leaves, key)
        state = state._replace(
            present=stays | arrives,
            route=jnp.where(arrives, route, state.route),
            progress=jnp.where(stays, progress, state.progress * ~arrives),
            age=(state.age + 1) * stays,
            last_action=action * stays,
            cars_through=state.cars_through + leaves.sum(),
        )
        crashes = self.shares_cell(state)
        reward = -AGE_PENALTY * state.age - CRASH_PENALTY * crashes
        return state._replace(crashed=state.crashed | crashes.any()), reward

    def observe(self, state: Traffic) -> View:
        fields = (
            jax.nn.one_hot(self.cell(state), len(self.cells)),
            jax.nn.one_hot(state.last_action, 2),
            state.route[:, None] / (len(self.route_lengths) - 1),
            self.shares_cell(state)[:, None],
        )
        return View.of(jnp.concatenate(fields, 1), alive=state.present)

    def terminated(self, state: Traffic, view: View) -> bool:
        return False  # empty roads fill again

    def measure(self, state: Traffic) -> dict[str, Float[Array, ""]]:
        return {"success": 1.0 - state.crashed, "cars_through": 1.0 * state.cars_through}

    def draw(self, before: Traffic, after: Traffic) -> Frames:
        from coterie.envs.junction.drawing import draw_traffic

        places = np.array(self.cells)[self.route_cells[before.route, before.progress]]
        braking = np.asarray(before.present & (after.last_action == BRAKE))
        return [
            draw_traffic(self.level.side, self.cells, places, np.asarray(before.present), braking)
        ]

    def cell(self, state: Traffic) -> Int[Array, " cars"]:
        return jnp.asarray(self.route_cells)[state.route, state.progress]

    def shares_cell(self, state: Traffic) -> Bool[Array, " cars"]:
        cell = self.cell(state)
        return state.present & (((cell[:, None] == cell) & state.present).sum(1) > 1)

    def _arrivals(self, stays: Array, leaves: Array, key: PRNGKeyArray) -> tuple[Array, Array]:
        """Which free places new cars take, and their routes. The first entries are served first."""
        chance, choice = jax.random.uniform(key, (2, self.entries))
        per_entry = len(self.route_lengths) // self.entries
        routes = np.arange(self.entries) * per_entry + (choice * per_entry).astype(jnp.int32)
        comes = chance < self.arrival_chance
        # A place that has just been left is taken last, so that its two cars are told apart.
        empty = ~stays & ~leaves
        turn = jnp.where(leaves, empty.sum() + jnp.cumsum(leaves), jnp.cumsum(empty))
        takes = ~stays[:, None] & comes & (turn[:, None] == jnp.cumsum(comes))
        return takes.any(1), (takes * routes).sum(1)
