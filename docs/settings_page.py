"""Rewrite the tables of settings.md from the code: `python docs/settings_page.py`."""

import ast
import inspect
import json
from itertools import pairwise
from pathlib import Path

from coterie._internal.options import Options
from coterie.config.channel import ChannelSettings
from coterie.config.schema import RunSettings, Stage, TopLevel
from coterie.envs.arena.world import Reference3DOptions
from coterie.envs.junction.world import TrafficJunctionOptions
from coterie.envs.particle.predator_prey import PredatorPreyOptions
from coterie.envs.particle.spread import SpreadOptions
from coterie.envs.particle.talking import ReferenceOptions, SpeakerListenerOptions
from coterie.envs.robots import RobotOptions
from coterie.envs.talk import TalkOptions
from coterie.learners.actor_critic import ActorCriticSettings
from coterie.learners.ddpg import DDPGSettings
from coterie.learners.off_policy import OffPolicySettings
from coterie.learners.ppo import PPOSettings
from coterie.learners.q_learning import QSettings
from coterie.learners.sac import SACSettings
from coterie.learners.settings import LearnerSettings

PAGE = Path(__file__).with_name("settings.md")
MARK = "<!-- The rest is written by settings_page.py. -->"
SECTIONS = [
    ("The run as a whole", "", TopLevel),
    ("The loop", "run.", RunSettings),
    ("The channel", "channel.", ChannelSettings),
    ("Every learner", "learner.", LearnerSettings),
    ("Every learner with replay", "learner.", OffPolicySettings),
    ("DDPG and SAC", "learner.", ActorCriticSettings),
    ("DDPG", "learner.", DDPGSettings),
    ("SAC", "learner.", SACSettings),
    ("Q-learning", "learner.", QSettings),
    ("PPO", "learner.", PPOSettings),
    ("Every talking world", "env.", TalkOptions),
    ("`speaker-listener` and `reference`", "env.", SpeakerListenerOptions),
    ("`reference`", "env.", ReferenceOptions),
    ("`reference-3d`", "env.", Reference3DOptions),
    ("`spread`", "env.", SpreadOptions),
    ("`predator-prey`", "env.", PredatorPreyOptions),
    ("`traffic-junction`", "env.", TrafficJunctionOptions),
    ("Robots", "env.", RobotOptions),
    ("A curriculum's `[[stages]]`", "", Stage),
]


def rows(prefix: str, model: type[Options]) -> list[str]:
    """One for each field that the class itself declares, with the docstring under it."""
    (definition,) = ast.parse(inspect.getsource(model)).body
    lines = []
    for field, below in pairwise(definition.body):
        if isinstance(field, ast.AnnAssign) and field.target.id in model.model_fields:
            info = model.model_fields[field.target.id]
            unset = info.is_required() or info.default is None
            default = "" if unset else f"`{json.dumps(info.default)}`"
            meaning = " ".join(below.value.value.split())
            lines.append(f"| `{prefix}{field.target.id}` | {default} | {meaning} |")
    return lines


def page() -> str:
    lines = [PAGE.read_text("utf-8").partition(MARK)[0] + MARK]
    for title, prefix, model in SECTIONS:
        lines += ["", f"## {title}", "", "| Key | Base | Meaning |", "|---|---|---|"]
        lines += rows(prefix, model)
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
