"""The built-in critics, by their names in `learner.critic`."""

from coterie._internal.registry import Registry
from coterie.nets.critics.base import Critic
from coterie.nets.critics.joint import AgentCritic, BranchCritic, TeamCritic
from coterie.nets.critics.local import FactoredCritic, IndependentCritic, PartCritic

CRITICS = Registry[Critic](
    "critic",
    Critic,
    {
        "own": IndependentCritic,
        "agent": AgentCritic,
        "team": TeamCritic,
        "branch": BranchCritic,
        "part": PartCritic,
        "factored": FactoredCritic,
    },
)
VALUE_CRITICS = Registry[Critic]("state-value critic", Critic, {})  # PPO's are chosen by `central`
