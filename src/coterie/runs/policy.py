"""The saved policy: one file, from which a team can act with no environment and no pickle."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from coterie.compilation import compiled, healing_cache
from coterie.errors import InputError, unknown
from coterie.learners.kinds import build_learner
from coterie.learners.settings import KINDS, LearnerSettings
from coterie.nets.team import Team
from coterie.runs.files import load_arrays, save_arrays
from coterie.runs.folder import Location, Run
from coterie.runs.trees import from_arrays, to_arrays
from coterie.spec import EnvSpec, Group, Observation
from coterie.spec.observations import MASK_KEY


class SavedTeam(NamedTuple):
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
    def load(cls, location: Location, best: bool = False) -> "SavedTeam":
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
    return Policy(SavedTeam.load(run, best))


class Policy:
    """Greedy and decentralised: each agent's action depends on its own observations alone."""

    def __init__(self, saved: SavedTeam) -> None:
        self.spec, self._team = saved.spec, saved.team
        self.agents = list(saved.spec.agents)
        self._places = {agent: saved.spec.locate(agent) for agent in self.agents}
        team = jax.device_put(saved.team)
        self._blank = tuple(group.blank(1) for group in self.spec.groups)
        self.reset()
        with healing_cache():
            # The weights become constants, so a call has next to nothing to pass.
            self._act = compiled(lambda *seen: team.greedy(*seen))
            self._act(self._blank, self._memory)

    def reset(self) -> None:
        """Clear the agents' memory. Call it at the start of each episode."""
        self._memory = self._team.blank_memory(self.spec, 1)

    def __call__(
        self, observations: Mapping[str, Any], infos: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Actions, in the environment's own spaces, for whichever agents are given."""
        seen = tuple(group.blank(1) for group in self.spec.groups)
        for agent, observation in observations.items():
            if agent not in self._places:
                raise unknown("agent", str(agent), self.agents)
            self._read(agent, observation, infos, seen[self._places[agent][0]])
        flat, memory = self._act(seen, self._memory)
        flat, actions = [np.asarray(group)[0] for group in flat], {}
        for agent in observations:
            group, place = self._places[agent]
            actions[agent] = self.spec.groups[group].does.decode(flat[group][place])
            if memory[group] is not None:
                self._memory[group][0, place] = np.asarray(memory[group])[0, place]
        return actions

    def _read(self, agent: str, observation: Any, infos: Any, into: Observation) -> None:
        index, place = self._places[agent]
        group = self.spec.groups[index]
        if group.masks == "info" and MASK_KEY not in (infos or {}).get(agent, {}):
            raise InputError(
                f"Agent {agent} needs its {MASK_KEY}: call policy(observations, infos)."
            )
        try:
            into.vector[0, place] = vector = group.sees.vector(observation).reshape(group.sees.size)
            for slot, image in zip(into.images, group.sees.images(observation), strict=True):
                slot[0, place] = image
            if group.masks:
                carrier = infos[agent] if group.masks == "info" else observation
                into.mask[0, place] = group.does.legal(carrier[MASK_KEY])
        except (ValueError, TypeError, KeyError, IndexError) as error:
            raise InputError(
                f"The observation of {agent} does not fit {group.observation_space}: {error}"
            ) from None
        if not np.isfinite(vector).all():
            raise InputError(f"The observation of {agent} holds NaN or infinity.")
