"""One copy of a user's environment, which writes what happens into its row of a `Step`."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from coterie.envs.adapters.pettingzoo.blueprint import Blueprint
from coterie.envs.adapters.pettingzoo.drawing import draw
from coterie.envs.adapters.pettingzoo.isolation import Luck
from coterie.envs.adapters.pettingzoo.making import make
from coterie.envs.adapters.pettingzoo.protocol import Report, flat_state, number
from coterie.envs.adapters.pettingzoo.speakers import GOAL_KEY, goal_index
from coterie.envs.base import CUT, Step
from coterie.errors import InputError, RunError
from coterie.spec import EnvSpec, View
from coterie.spec.spaces import SpaceMismatch

MAX_FLOAT = float(np.finfo(np.float32).max)


class Seat:
    """One agent's place in a view."""

    def __init__(self, spec: EnvSpec, name: str, view: View) -> None:
        group, place = spec.locate(name)
        arrays = view.observations[group]
        self.index = spec.slices[group].start + place
        self.observation_codec, self.action_codec = (
            spec.groups[group].observation_codec,
            spec.groups[group].action_codec,
        )
        self.chooses = any(branch.discrete for branch in self.action_codec.branches)
        self.alive = view.alive
        self.vector = arrays.vector[place]
        self.images = [image[place] for image in arrays.images]
        self.mask = None if arrays.mask is None else arrays.mask[place]

    def fill(self, observation: Any, mask: Any) -> None:
        self.alive[self.index] = True
        self.vector[:] = self.observation_codec.vector(observation)
        if self.images:
            for image, pixels in zip(
                self.images, self.observation_codec.images(observation), strict=True
            ):
                image[:] = pixels
        if self.mask is not None:
            self.mask[:] = self.action_codec.legal(mask)
        elif mask is not None and self.chooses:
            raise SpaceMismatch(
                "action_mask appears now, but was not given from the first reset on"
            )

    def vacate(self) -> None:
        self.alive[self.index] = False
        for array in (self.vector, *self.images):
            array[:] = 0
        if self.mask is not None:
            self.mask[:] = True


class Instance:
    """Keeps `row.view` up to date. After `step` that is the next view, until `move_on`."""

    def __init__(
        self, blueprint: Blueprint, index: int, row: Step, max_steps: int, render: bool
    ) -> None:
        self.index, self.row, self.max_steps, self.render = index, row, max_steps, render
        self.infos = blueprint.infos
        self.luck = Luck(0, index)
        with self.luck:
            self.env = make(blueprint.factory, render=render)

        spec, agents = blueprint.spec, {str(agent): agent for agent in self.env.possible_agents}
        if agents.keys() != set(spec.agents):
            raise InputError("The environment's possible_agents differ from one copy to another.")
        self.seats = {agents[name]: Seat(spec, name, row.view) for name in spec.agents}
        self.speakers = [(agents[speaker.agent], speaker) for speaker in spec.speakers]
        self.playing: list[Any] = []
        self.truncated: Sequence[Any] = ()
        self.steps = self.lifetime = 0
        self.done = False
        self.frame: np.ndarray | None = None

    def reset(self, seed: int) -> None:
        self.luck, self.lifetime = Luck(seed, self.index), 0
        self._begin_episode()
        if self.render:
            self._draw()

    def step(self, actions: Sequence[Any]) -> None:
        """Play `actions`, which has an entry for every agent, of which the absent are ignored."""
        acted, seats = self.playing, self.seats
        self.steps += 1
        self.lifetime += 1
        with self.luck:
            report = Report.of_step(self.env.step({a: actions[seats[a].index] for a in acted}))
            self.playing = report.playing(self.env)
            self._pay(acted, report)
            self._observe(self.playing, report)
            self.truncated = () if self.playing == acted else self._see_off(acted, report)
            if self.row.view.state is not None:
                self._read_state()
        if self.infos:
            self._read_infos(report)
        if self.speakers:
            self._read_goals(report)
        if self.render:
            self._draw()
        self.done = not self.playing or self.steps >= self.max_steps
        if self.done:
            self.row.done[...] = True
            self.row.totals[CUT][...] = bool(self.playing)

    def move_on(self) -> None:
        """Turn the view that ended the last step into the one that starts the next."""
        if self.done:
            self._begin_episode()
        else:
            for agent in self.truncated:
                self.seats[agent].vacate()

    def require_finite(self) -> None:
        """Raise for the first number in the view that is NaN or infinite."""
        for agent, seat in self.seats.items():
            for column in np.flatnonzero(~np.isfinite(seat.vector)):
                raise self._fault(
                    f"{seat.observation_codec.name_of(column)} holds {seat.vector[column]}", agent
                )
        if (state := self.row.view.state) is not None:
            for column in np.flatnonzero(~np.isfinite(state)):
                raise self._fault(f"state()[{column}] is {state[column]}")

    def _begin_episode(self) -> None:
        self.steps = 0
        with self.luck:
            # Every episode is seeded, as many environments take None to mean "seed from the clock".
            report = Report.of_reset(self.env.reset(seed=self.luck.seed()))
            self.playing = report.playing(self.env)
            for agent in getattr(self.env, "agents", ()):
                if agent not in report.observations:
                    raise self._fault("observation is missing", agent)
            if not self.playing:
                raise self._fault("env.agents is empty, so nobody can act")
            for seat in self.seats.values():
                seat.vacate()
            self._observe(self.playing, report)
            if self.row.view.state is not None:
                self._read_state()
        self._read_goals(report)

    def _pay(self, acted: list[Any], report: Report) -> None:
        for agent in acted:
            try:
                reward = number(report.rewards.get(agent, 0.0), "reward")
            except SpaceMismatch as misfit:
                raise self._fault(misfit, agent) from None
            if not -MAX_FLOAT <= reward <= MAX_FLOAT:
                raise self._fault(f"reward is {reward}", agent)
            self.row.reward[self.seats[agent].index] = reward

    def _observe(self, agents: list[Any], report: Report) -> None:
        for agent in agents:
            if agent not in self.seats:
                raise self._fault("it is in env.agents but not in possible_agents", agent)
            try:
                self.seats[agent].fill(report.observations[agent], report.mask(agent)[1])
            except SpaceMismatch as misfit:
                raise self._fault(misfit, agent) from None

    def _see_off(self, acted: list[Any], report: Report) -> list[Any]:
        """Take out the agents that have terminated, and return those that were only truncated."""
        truncated, staying = [], set(self.playing)
        for agent in (agent for agent in acted if agent not in staying):
            terminated = report.terminations.get(agent)
            if report.truncations.get(agent) and not terminated:
                truncated.append(agent)
            elif terminated or agent not in getattr(self.env, "agents", ()):
                self.seats[agent].vacate()
            else:
                raise self._fault("observation is missing", agent)
        # One that is given no final observation bootstraps from the one before.
        self._observe([agent for agent in truncated if agent in report.observations], report)
        return truncated

    def _read_state(self) -> None:
        state = self.row.view.state
        if not self.playing:
            # A state built from `env.agents` breaks once they are gone; the last one then stands.
            with suppress(Exception):
                state[:] = flat_state(self.env.state()).reshape(state.shape)
            return
        try:
            flat = flat_state(self.env.state())
        except SpaceMismatch as misfit:
            raise self._fault(misfit) from None
        if flat.size != state.size:
            raise self._fault(f"state() has {flat.size} numbers, but had {state.size} at first")
        state[:] = flat

    def _read_infos(self, report: Report) -> None:
        for name, final in zip(self.infos, self.row.finals.values(), strict=True):
            try:
                value = report.figure(name)
            except SpaceMismatch as misfit:
                raise self._fault(misfit) from None
            self.row.totals[name][...] = value or 0
            if value is not None or self.steps == 1:  # else the episode's latest report stands
                final[...] = value or 0

    def _read_goals(self, report: Report) -> None:
        for column, (agent, speaker) in enumerate(self.speakers):
            goal = report.info(agent).get(GOAL_KEY)
            if goal is not None or (self.steps == 0 and agent in self.playing):
                try:
                    self.row.view.goals[column] = goal_index(speaker, goal)
                except SpaceMismatch as misfit:
                    raise self._fault(misfit, agent) from None

    def _draw(self) -> None:
        with Luck(0):  # so that watching changes no episode
            self.frame = draw(self.env)

    def _fault(self, problem: object, agent: Any = None) -> RunError:
        who = "The environment" if agent is None else f"Agent '{agent}'"
        since = f", its step {self.lifetime} in all" if self.lifetime != self.steps else ""
        when = f"step {self.steps} of an episode" if self.steps else "a reset (step 0)"
        return RunError(
            f"{who}, at {when} in copy {self.index}{since}: {problem}. "
            "`coterie check` lists where an environment breaks its declared spaces."
        )
