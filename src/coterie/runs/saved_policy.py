"""The policy file, from which a team can act with no environment, no pickle and no user's code."""

import contextlib
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from coterie._internal import plugins
from coterie._internal.console import notice
from coterie.errors import InputError, RunError, unknown
from coterie.learners.base import Learner
from coterie.learners.registry import BUILT_IN, LEARNERS, learner_class
from coterie.nets.policy import JointPolicy
from coterie.runs.files import Arrays, DamagedFile, load_arrays, save_arrays
from coterie.runs.folder import BEST, POLICY, Location, Run
from coterie.runs.graph_policy import GraphPolicy, trace_policy
from coterie.runs.records import ACTION_MODES, ActionMode
from coterie.runs.trees import from_arrays, to_arrays
from coterie.spec import Channel, EnvSpec, Group, Sides

RETRAIN = "Use the environment that it was trained on, or train anew."

NOTES = ("step", "trained", "actions", "sides", "score", "score_basis")  # saved as they are

Architecture = dict[str, Any]  # how to rebuild a policy around its arrays


def architecture_of(learner: Learner, policy: JointPolicy) -> Architecture:
    """The settings that rebuild the policy or, if a user's code is involved, its graphs."""
    if type(learner) not in BUILT_IN or learner.settings.references():
        return {"graphs": trace_policy(policy, learner.spec)}
    return {"learner": learner.kind, "settings": learner.settings.model_dump()}


class SavedPolicy(NamedTuple):
    policy: JointPolicy | GraphPolicy
    spec: EnvSpec
    architecture: Architecture
    step: int = 0
    trained: bool = True  # whether its networks have had an update
    actions: ActionMode = "greedy"  # the way that it should act
    sides: Sides = ()
    score: float | None = None  # if it was evaluated
    score_basis: str | None = None  # scores can be compared only where this is the same

    def save(self, path: Path) -> None:
        metadata = {
            **self.architecture,
            "groups": [group.to_json() for group in self.spec.groups],
            "interchangeable": self.spec.interchangeable,
            "channel": self.spec.channel and asdict(self.spec.channel),
            **{name: getattr(self, name) for name in NOTES},
        }
        save_arrays(path, self.arrays(), metadata)

    @classmethod
    def load(
        cls, location: Location, best: bool = False, actions: str | None = None
    ) -> SavedPolicy:
        """A run's policy or a policy file, for use. `actions` overrides the way that it records."""
        path = Path(location).expanduser()
        if not path.exists():
            raise InputError(f"There is no '{path}'. Give a run's folder or a policy file.")
        saved = _policy_of(Run(path), BEST if best else POLICY) if path.is_dir() else cls.read(path)
        if not saved.trained:
            notice(f"The policy in '{path}' is untrained: its networks were never updated.")
        return saved if actions is None else saved._acting(actions)

    @classmethod
    def read(cls, path: Path) -> SavedPolicy:
        arrays, metadata = load_arrays(path)
        if "groups" not in metadata:
            raise InputError(f"'{path}' is not a policy. Give a run's policy.safetensors.")
        spec = _pop_spec(metadata)
        notes = {name: metadata.pop(name) for name in NOTES if name in metadata}
        notes.setdefault("trained", notes["step"] > 0)  # all that format version 1 tells
        notes["sides"] = tuple(map(tuple, notes.get("sides", ())))
        return cls(_rebuild(metadata, spec, arrays, path), spec, metadata, **notes)

    def arrays(self) -> Arrays:
        if isinstance(self.policy, JointPolicy):
            return to_arrays(self.policy)
        groups = zip(self.policy.graphs, self.policy.weights, strict=True)
        return {
            k: np.asarray(x) for r, own in groups for k, x in zip(r["weights"], own, strict=True)
        }

    def require_compatible(self, spec: EnvSpec) -> None:
        """Refuse an environment whose agents or spaces are not those that the team knows."""
        known, found = ({a: g for g in s.groups for a in g.agents} for s in (self.spec, spec))
        for agent in {**known, **found}:
            if agent not in known or agent not in found:
                where = "the run but not in" if agent in known else "no part of the run, but is in"
                raise InputError(f"Agent {agent} is in {where} the environment. {RETRAIN}")
            for name in ("observation_space", "action_space", "masks"):
                before, now = getattr(known[agent], name), getattr(found[agent], name)
                if before != now:
                    raise InputError(
                        f"Agent {agent} was trained with {name.replace('_', ' ')} {before}, "
                        f"but the environment now has {now}. {RETRAIN}"
                    )
        if self.spec.agents != spec.agents:
            raise InputError(f"The agents were in the order {self.spec.agents}. {RETRAIN}")

    def require_channel(self, channel: Channel | None, ours: str, theirs: str) -> None:
        """Refuse a channel that carries other messages, or links other agents."""
        first, second = (x and (x.symbols, x.length, x.links) for x in (self.spec.channel, channel))
        if first != second:
            raise InputError(
                f"{ours} and {theirs} need the same channel.symbols, channel.length and "
                "channel.links."
            )

    def _acting(self, actions: str) -> SavedPolicy:
        if actions not in ACTION_MODES:
            raise unknown("actions", actions, ACTION_MODES)
        if actions == "sampled" and not self.policy.can_sample:
            raise InputError(
                "actions = 'sampled' needs a policy that is a distribution, and this one is "
                "deterministic. PPO and SAC train one that is, as DDPG does for discrete actions."
            )
        return self._replace(actions=actions)


def recorded_actions(location: Location, best: bool) -> ActionMode:
    path = Path(location).expanduser()
    _, metadata = load_arrays(path / (BEST if best else POLICY) if path.is_dir() else path)
    return metadata.get("actions", "greedy")


def recorded_spec(location: Location | None) -> EnvSpec | None:
    """That of a run's policy or of a policy file, if there is one to read."""
    with contextlib.suppress(InputError, RunError, KeyError, OSError, TypeError):
        path = Path(location).expanduser()  # type: ignore[arg-type]
        return _pop_spec(load_arrays(path / POLICY if path.is_dir() else path)[1])
    return None


def _pop_spec(metadata: dict[str, Any]) -> EnvSpec:
    groups = tuple(Group.from_json(group) for group in metadata.pop("groups"))
    channel = Channel.from_json(saved) if (saved := metadata.pop("channel", None)) else None
    return EnvSpec(groups, interchangeable=metadata.pop("interchangeable"), channel=channel)


def _policy_of(run: Run, name: str) -> SavedPolicy:
    """Refuses a run that ended before it learned, unless that was all that it was asked to do."""
    state, error, path = run.status["state"], run.status.get("error"), run.path / name
    saved = SavedPolicy.read(path) if path.is_file() else None
    why = f"Its state is '{state}'" + (f": {error.rstrip('.')}." if error else ".")
    if saved is None:
        raise InputError(f"'{run}' has no {name}. {why}")
    if not saved.trained and state != "finished":
        raise InputError(f"'{run}' has no trained policy. {why} Continue with `coterie resume`.")
    if state == "failed":
        notice(f"Using the last good policy of '{run}', from step {saved.step:,}. {why}")
    return saved


def _rebuild(
    architecture: Architecture, spec: EnvSpec, arrays: Arrays, path: Path
) -> JointPolicy | GraphPolicy:
    if "graphs" in architecture:
        return GraphPolicy.of(architecture["graphs"], arrays)
    kind, settings = architecture["learner"], architecture["settings"]
    if kind not in LEARNERS.built_in:
        raise DamagedFile(f"{path} names the learner '{kind}', which is not built in.")
    built = learner_class(kind, settings)
    # Never a reference to code. And format version 1 kept DDPG's and SAC's settings together.
    known = {
        key: value
        for key, value in settings.items()
        if key in built.Settings.model_fields and not plugins.is_reference(str(value))
    }
    learner = built(spec, built.Settings.parse(known, "learner."))
    networks = learner.policy_networks(np.random.default_rng(0))
    return from_arrays(JointPolicy(networks, learner.observation_normalisers()), arrays)
