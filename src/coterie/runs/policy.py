"""The saved policy: one file, from which a team can act with no environment and no pickle."""

import threading
from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.flatten_util import ravel_pytree

from coterie._internal.compilation import compiled, repairing_cache
from coterie.errors import InputError, unknown
from coterie.learners.kinds import build_learner
from coterie.learners.settings import KINDS, LearnerSettings
from coterie.nets.team import Memory, Team
from coterie.runs.files import load_arrays, save_arrays
from coterie.runs.folder import Location, Run
from coterie.runs.trees import from_arrays, to_arrays
from coterie.spec import EnvSpec, Group, Observation
from coterie.spec.observations import MASK_KEY
from coterie.spec.spaces import SpaceMismatch


class SavedPolicy(NamedTuple):
    team: Team
    spec: EnvSpec
    settings: LearnerSettings
    step: int = 0
    score: float | None = None  # its mean return, if it was evaluated

    def save(self, path: Path) -> None:
        notes = {
            "learner": self.settings.kind,
            "settings": self.settings.model_dump(exclude={"mixer"}),  # acting needs no mixer
            "groups": [group.to_json() for group in self.spec.groups],
            "interchangeable": self.spec.interchangeable,
            "step": self.step,
            "score": self.score,
        }
        save_arrays(path, to_arrays(self.team), notes)

    @classmethod
    def load(cls, location: Location, best: bool = False) -> "SavedPolicy":
        path = Path(location).expanduser()
        if not path.exists():
            raise InputError(f"There is no '{path}'. Give a run's folder or a policy file.")
        arrays, notes = load_arrays(Run(path).policy_file(best) if path.is_dir() else path)
        if "groups" not in notes:
            raise InputError(f"'{path}' is not a policy. Give a run's policy.safetensors.")
        groups = tuple(Group.from_json(group) for group in notes["groups"])
        spec = EnvSpec(groups, interchangeable=notes["interchangeable"])
        settings = KINDS[notes["learner"]].parse(notes["settings"], "learner.")
        team = from_arrays(build_learner(spec, settings).blank_team(), arrays)
        return cls(team, spec, settings, notes["step"], notes["score"])

    def require_fit(self, spec: EnvSpec) -> None:
        """Refuse an environment whose agents or spaces are not those that the team knows."""
        known, found = ({a: g for g in s.groups for a in g.agents} for s in (self.spec, spec))
        for agent in {**known, **found}:
            if agent not in known or agent not in found:
                where = "the run but not in" if agent in known else "no part of the run, but is in"
                raise InputError(f"Agent {agent} is in {where} the environment. {_RETRAIN}")
            for part in ("observation_space", "action_space", "masks"):
                before, now = getattr(known[agent], part), getattr(found[agent], part)
                if before != now:
                    raise InputError(
                        f"Agent {agent} was trained with {part.replace('_', ' ')} {before}, "
                        f"but the environment now has {now}. {_RETRAIN}"
                    )
        if self.spec.agents != spec.agents:
            raise InputError(f"The agents were in the order {self.spec.agents}. {_RETRAIN}")


_RETRAIN = "Use the environment that it was trained on, or train anew."


def load(run: Location, *, best: bool = False) -> "Policy":
    """The policy in a run's folder, or in a policy file alone."""
    return Policy(SavedPolicy.load(run, best))


class Policy:
    """Greedy and decentralised: each agent's action depends on its own observations alone.

    Passing an array to JAX costs about as much as a small network does. So the weights are
    compiled in, and all else but images travels in one row each way, of which we keep views.
    """

    def __init__(self, saved: SavedPolicy) -> None:
        self.spec, self.agents = saved.spec, list(saved.spec.agents)
        self._places = {agent: saved.spec.locate(agent) for agent in self.agents}
        self._lock = threading.Lock()  # calls share the rows

        team, blank = jax.device_put(saved.team), [group.zeros(1) for group in self.spec.groups]
        numbers = [seen._replace(images=()) for seen in blank]
        layout = (numbers, team.blank_memory(self.spec, 1))
        self._images = [seen.images for seen in blank]

        def unpack(row: Any, images: Any) -> tuple[tuple[Observation, ...], Memory]:
            seen, memory = _cut(row, layout)
            return tuple(s._replace(images=i) for s, i in zip(seen, images, strict=True)), memory

        def act(row: Any, images: Any) -> Any:
            return ravel_pytree(team.greedy(*unpack(row, images)))[0]

        self._question = _row_for(layout)
        self._seen, self._memory = unpack(self._question, self._images)
        results = ([np.zeros((1, g.size, g.action_size)) for g in self.spec.groups], self._memory)
        self._answer = _row_for(results)
        self._flats, self._next_memory = _cut(self._answer, results)
        with repairing_cache(), jax.default_device(jax.devices("cpu")[0]):
            self._act = compiled(act).lower(self._question, self._images).compile()

    def reset(self, *agents: Any) -> None:
        """Clear the memory of these agents, or of all. Call it at the start of each episode."""
        for index, place in map(self._locate, agents or self.agents):
            if (memory := self._memory[index]) is not None:
                memory[0, place] = 0

    def __call__(
        self, observations: Mapping[Any, Any], infos: Mapping[Any, Any] | None = None
    ) -> dict[Any, Any]:
        """Actions, in the environment's own spaces, for whichever agents are given."""
        if not hasattr(observations, "items"):
            raise InputError(
                f"Give a dict of observations by agent, not {type(observations).__name__}. "
                "Note that env.reset() returns two things: observations and infos."
            )
        with self._lock:
            for agent, observation in observations.items():
                self._show(agent, observation, infos)
            self._answer[:] = self._act(self._question, self._images)
            return {agent: self._take(agent) for agent in observations}

    def _show(self, agent: Any, observation: Any, infos: Any) -> None:
        index, place = self._locate(agent)
        group, seen = self.spec.groups[index], self._seen[index]
        try:
            seen.vector[0, place] = _finite_vector(group, observation)
            if seen.images:
                for slot, image in zip(
                    seen.images, group.observation_codec.images(observation), strict=True
                ):
                    slot[0, place] = image
            if group.masks:
                seen.mask[0, place] = group.action_codec.legal(
                    _mask(group, agent, observation, infos)
                )
        except SpaceMismatch as misfit:
            raise InputError(f"Agent '{agent}': {misfit}.") from None

    def _take(self, agent: Any) -> Any:
        """The agent's action. Only an agent that acts has its memory moved on."""
        index, place = self._locate(agent)
        if (memory := self._memory[index]) is not None:
            memory[0, place] = self._next_memory[index][0, place]
        return self.spec.groups[index].action_codec.decode(self._flats[index][0, place])

    def _locate(self, agent: Any) -> tuple[int, int]:
        """An environment's agents may be numbers or tuples; a run knows them by their text."""
        if (place := self._places.get(str(agent))) is None:
            raise unknown("agent", str(agent), self.agents)
        return place


def _mask(group: Group, agent: Any, observation: Any, infos: Any) -> Any:
    try:
        return (infos[agent] if group.masks == "info" else observation)[MASK_KEY]
    except (LookupError, TypeError):
        remedy = "call policy(observations, infos)" if infos is None else "its infos have none"
        remedy = remedy if group.masks == "info" else "its observation has none"
        raise InputError(f"Agent '{agent}' needs its {MASK_KEY}: {remedy}.") from None


def _finite_vector(group: Group, observation: Any) -> np.ndarray:
    vector = group.observation_codec.vector(observation)
    if np.count_nonzero(finite := np.isfinite(vector)) < len(vector):
        raise SpaceMismatch(
            f"{group.observation_codec.name_of(finite.argmin())} holds {vector[finite.argmin()]}"
        )
    return vector


def _row_for(tree: Any) -> np.ndarray:
    return np.zeros(sum(leaf.size for leaf in jax.tree.leaves(tree)), np.float32)


def _cut(row: Any, like: Any) -> Any:
    """A tree shaped as `like`, whose leaves are views of `row`."""
    leaves, structure = jax.tree.flatten(like)
    ends = zip(leaves, accumulate(leaf.size for leaf in leaves), strict=True)
    return jax.tree.unflatten(
        structure, [row[end - x.size : end].reshape(x.shape) for x, end in ends]
    )
