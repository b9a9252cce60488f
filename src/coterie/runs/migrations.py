"""Reading what earlier format versions saved. Arrays are named by their attribute paths."""

import re
from collections.abc import Mapping
from typing import Any

# In version 1's names, each pattern is replaced in turn.
RENAMED = [
    # A policy file
    (r"^brains/", "networks/"),
    (r"^scales/", "normalisers/"),
    # A checkpoint
    (r"^state/credit$", "state/update_budget"),
    (r"^state/tally/under_way$", "state/metric_sums/returns_so_far"),
    (r"^state/tally/unequal$", "state/metric_sums/rewards_differ"),
    (r"^state/tally/recent/losses/", "state/metric_sums/recent/learner/"),
    (r"^state/tally/", "state/metric_sums/"),
    (r"^state/worlds/standing/", "state/worlds/curriculum/"),
    (r"^state/learner/losses/", "state/learner/metrics/"),
    (r"^state/learner/scales/inputs/", "state/learner/normalisers/observations/"),
    (r"^state/learner/scales/", "state/learner/normalisers/"),
    (r"^state/learner/temperature/", "state/learner/log_temperature/"),
    (r"^(state/learner/\w+)/net/", r"\1/params/"),
    (r"^(state/learner/\w+)/moments/", r"\1/opt_state/2/0/"),
    # Critics
    (
        r"^(state/learner/critic/(?:params|target|.*/[mn]u)(?:/\d+)?)/(nets?|mixing)/",
        r"\1/critic/\2/",
    ),
    (r"/critic/mixing/mixer/", "/critic/mixer/"),
    (r"^(state/learner/critic/(?:params|target|.*/[mn]u)(?:/\d+)?)/encoders/", r"\1/extractors/"),
    # Policy networks and normalisers
    (r"(\d)/encoder/", r"\1/extractor/"),
    (r"/eyes/", "/encoder/image_encoders/"),
    (r"/gru/entry/", "/gru/project/"),
    (r"/statistics/(\d)/0$", r"/statistics/\1/mean"),
    (r"/statistics/(\d)/1$", r"/statistics/\1/variance"),
    (r"/trunks/", "/nets/"),
    (r"/scorer/action/", "/action_layer/"),
    (r"/scorer/net/", "/net/"),
    (r"/values/terms/", "/values/reward_and_termination/"),
    (r"^state/worlds/copies/ages$", "state/worlds/copies/episode_steps"),
    (r"/floor$", "/min_std"),
    (r"/backgrounds/", "/mean_images/"),
    (r"/batches$", "/updates"),
]
# An MLP of the policy, which has since become a torso and a head.
POLICY_MLP = r"((?:networks|state/learner/policy)/.*?(?:nets/\d+|net|proposal))/layers/(\d+)/(\w+)"
# Arrays that version 1 lacked. A resumed run starts them as a new one does.
ADDED = r"state/learner/(?:extra_losses/opt_state/2/0/count|critic/.*/popart/\w+)"
# Settings that version 1 lacked, with the value that it amounted to.
ADDED_SETTINGS = {"torso": "mlp", "encoder": "concatenate", "optimiser": "adam"}


def rename_arrays[Value](arrays: Mapping[str, Value]) -> dict[str, Value]:
    """From version 1's names to today's."""
    renamed = {}
    for name, array in arrays.items():
        # Below these, the names are those that a user's own mixer or world chose.
        ours, marker, theirs = re.split(r"(/mixer/|/states\b|$)", name, maxsplit=1)
        ours += marker
        for pattern, replacement in RENAMED:
            ours = re.sub(pattern, replacement, ours)
        renamed[ours + theirs] = array
    return {_split_mlp(name, renamed): array for name, array in renamed.items()}


def is_added(name: str) -> bool:
    return bool(re.fullmatch(ADDED, name))


def upgrade_config(config: dict[str, Any]) -> dict[str, Any]:
    """So that a run from before a setting existed is known as the same experiment."""
    if isinstance(learner := config.get("learner"), dict):
        for key, value in ADDED_SETTINGS.items():
            learner.setdefault(key, value)
    return config


def _split_mlp(name: str, names: Mapping[str, Any]) -> str:
    if not (match := re.fullmatch(POLICY_MLP, name)):
        return name
    mlp, depth, leaf = match.groups()
    is_last = f"{mlp}/layers/{int(depth) + 1}/{leaf}" not in names
    return f"{mlp}/head/{leaf}" if is_last else f"{mlp}/torso/mlp/layers/{depth}/{leaf}"
