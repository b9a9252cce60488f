"""A game in which agents take turns, as a parallel environment whose step is one turn."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from coterie.envs.adapters.pettingzoo.conventions import reset_with_seed
from coterie.spec.observations import MASK_KEY
from coterie.spec.spaces import as_gymnasium, choice_ranges, leaves


class TurnBasedEnv:
    """Agents that wait stay in the episode, so that they earn what follows from their last move.

    Their actions are ignored. Their masks allow one option, so that they learn nothing from those.
    """

    def __init__(self, game: Any) -> None:
        self.game = game
        self._waiting_masks: dict[Any, np.ndarray | None] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self.game, name)

    def reset(self, seed: int) -> tuple[dict, dict]:
        reset_with_seed(self.game, seed)
        return self._observe()

    def step(self, actions: Mapping[Any, Any]) -> tuple[dict, dict, dict, dict, dict]:
        game = self.game
        game.step(actions[game.agent_selection])
        results = dict(game.rewards), dict(game.terminations), dict(game.truncations)
        last_observations, last_infos = {}, {}
        while game.agents and self._has_finished(agent := game.agent_selection):
            last_observations[agent], last_infos[agent] = game.observe(agent), game.infos.get(agent)
            game.step(None)
        observations, infos = self._observe()
        return last_observations | observations, *results, last_infos | infos

    def _has_finished(self, agent: Any) -> bool:
        return self.game.terminations[agent] or self.game.truncations[agent]

    def _observe(self) -> tuple[dict, dict]:
        game = self.game
        observations = {agent: game.observe(agent) for agent in game.agents}
        infos = {agent: game.infos.get(agent) or {} for agent in game.agents}
        for agent, seen in observations.items():
            if agent != game.agent_selection and (mask := self._waiting_mask(agent)) is not None:
                holder = observations if isinstance(seen, dict) and MASK_KEY in seen else infos
                holder[agent] = {**holder[agent], MASK_KEY: mask}
        return observations, infos

    def _waiting_mask(self, agent: Any) -> np.ndarray | None:
        """The first option of each choice."""
        if agent not in self._waiting_masks:
            space = as_gymnasium(self.game.action_space(agent))
            choices = [leaf for _, leaf in leaves(space) if not hasattr(leaf, "low")]
            first = [np.arange(n) == 0 for leaf in choices for n in choice_ranges(leaf)[1]]
            self._waiting_masks[agent] = np.concatenate(first).astype(np.int8) if first else None
        return self._waiting_masks[agent]
