"""Every named algorithm: a learner, and the few settings that make it what it is."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from coterie._internal import plugins
from coterie.errors import InputError, unknown


@dataclass(frozen=True)
class Preset:
    """An algorithm. It owns its structure, such as its critic; recipes tune it for each task."""

    learner: str | type  # actor-critic, q-learning, on-policy, or a subclass of `Learner`
    description: str = ""
    defines: Mapping[str, Any] = field(default_factory=dict)  # `learner.` keys, without the prefix
    tuned: Mapping[str, Any] = field(default_factory=dict)  # full keys: defaults under that recipe
    paper: Mapping[str, Any] = field(default_factory=dict)
    alike: bool = False  # needs all agents to have identical spaces
    family: str = ""  # the built-in preset whose tuning for each environment it takes

    @staticmethod
    def named(name: str) -> Preset:
        """A built-in preset, or a user's own as `file.py:preset`."""
        if not plugins.is_reference(name := plugins.canonical(name)):
            if name not in PRESETS:
                raise unknown("algorithm", name, PRESETS)
            return replace(PRESETS[name], family=name)
        if not isinstance(preset := plugins.load(name), Preset):
            raise InputError(
                f"{name} must be a coterie.Preset, such as coterie.Preset(YourLearner), or "
                "coterie.Preset.named('mappo').vary(learner=YourLearner)."
            )
        return preset

    def vary(
        self, description: str = "", *, learner: str | type | None = None, **defines: Any
    ) -> Preset:
        """This preset, with some of its `learner.` settings changed, or with another learner."""
        defines = {**self.defines, **defines}
        return replace(
            self, learner=learner or self.learner, description=description, defines=defines
        )

    def changes(self) -> set[str]:
        """The settings in which a user's preset departs from its family."""
        inherited = PRESETS[self.family].defines if self.family in PRESETS else {}
        return {key for key, value in self.defines.items() if inherited.get(key) != value}


_MADDPG = Preset(
    "actor-critic",
    "an actor per agent, and a critic per agent on all observations and actions",
    {"critic": "agent", "others": "replay", "share": False, "exploration": "fixed"},
)
_DDPG = _MADDPG.vary("independent agents, each with a critic of its own view", critic="own")
_FACMADDPG = _MADDPG.vary(
    "shared actors; utilities mixed monotonically", critic="factored", mixer="monotonic", share=True
)
_COMIX = Preset(
    "q-learning",
    "utilities mixed monotonically, maximised by the cross-entropy method",
    {"maximiser": "cem", "mixer": "monotonic", "share": True},
)
_NAF = replace(
    _COMIX.vary("comix with quadratic utilities, maximised in closed form", maximiser="naf"),
    paper={"learner.last_layer_init": 0.0125},
)
_EPSILON = {"learner.epsilon": 1.0, "learner.explore_floor": 0.05}
_QMIX = replace(
    _COMIX.vary("discrete actions; utilities mixed monotonically", maximiser="enumerate"),
    tuned={**_EPSILON, "learner.explore_half_life": 20_000},
    paper={**_EPSILON, "learner.explore_half_life": 20_000},
)
_MASAC = Preset(
    "actor-critic",
    "stochastic actors, twin critics per agent and a learned temperature",
    {"exploration": "entropy", "twins": 2, "critic": "agent", "share": False},
)
_MAPPO = Preset(
    "on-policy", "PPO with centralised values", {"central": True, "critic": None, "share": True}
)

PRESETS = {
    "ddpg": _DDPG,
    "ddpg-shared": _DDPG.vary("ddpg with shared weights, for large teams", share=True),
    "maddpg": _MADDPG,
    "maddpg-shared": Preset(
        "actor-critic",
        "one actor for all agents, and one critic of the team's reward",
        {"critic": "team", "share": True, "exploration": "fixed"},
        alike=True,
    ),
    "maddpg-decomposed": _MADDPG.vary(
        "an actor and a critic per action branch, on its part of the reward", critic="branch"
    ),
    "maddpg-parts": _MADDPG.vary(
        "one actor, and one critic that values each agent's part of the reward",
        critic="part",
        share=True,
    ),
    "maddpg-learned-noise": _MADDPG.vary("maddpg that learns its noise", exploration="learned"),
    "matd3": _MADDPG.vary(
        "maddpg with twin critics, smoothing and a delayed actor",
        twins=2,
        actor_every=2,
        target_noise=0.2,
    ),
    "team-td3": _MADDPG.vary(
        "an actor per agent, and twin critics of the team's reward", critic="team", twins=2
    ),
    "facmaddpg": _FACMADDPG,
    "facmaddpg-nonmonotonic": _FACMADDPG.vary(
        "facmaddpg with an unconstrained mixer", mixer="unconstrained"
    ),
    "facmaddpg-sum": _FACMADDPG.vary("facmaddpg with summed utilities", mixer="sum"),
    "facmac": replace(
        _FACMADDPG.vary("facmaddpg with the settings of the later paper"),
        paper={"learner.memory": "gru"},
    ),
    "masac": _MASAC,
    "team-sac": _MASAC.vary("masac with twin critics of the team's reward", critic="team"),
    "comix": _COMIX,
    "covdn": _COMIX.vary("comix with summed utilities", mixer="sum"),
    "comix-naf": _NAF,
    "covdn-naf": _NAF.vary("covdn with quadratic utilities", mixer="sum"),
    "comix-amortised": _COMIX.vary(
        "comix with a learned proposal in place of the search", maximiser="amortised"
    ),
    "qmix": _QMIX,
    "vdn": _QMIX.vary("discrete actions; summed utilities", mixer="sum"),
    "iql": _QMIX.vary("discrete actions; independent Q-learning", mixer="none"),
    "mappo": _MAPPO,
    "ippo": _MAPPO.vary("PPO with each agent's value on its own view", central=False),
}
