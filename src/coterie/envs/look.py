"""A short seeded look at an environment in random play, from which a run's defaults are chosen."""

import contextlib
from collections.abc import Generator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from coterie.envs.base import Environment
from coterie.envs.sides import find_sides
from coterie.errors import InputError
from coterie.spec import Sides

SEED = 0
STEPS = 2500  # of each copy, at most
ENOUGH_STEPS, ENOUGH_EPISODES = 1000, 8
BATCH = 32  # copies, where stepping them costs about what one does
MAX_AGENTS, MAX_COLUMNS = 4, 64  # of a group's observations, whose history is tested


class Episode(NamedTuple):
    rewards: Float[np.ndarray, "steps agents"]
    alive: Bool[np.ndarray, "steps agents"]
    observations: list[Float[np.ndarray, "steps agents columns"]]  # for each group
    actions: list[Float[np.ndarray, "steps agents width"]]
    ended: bool
    terminated: bool


class Look(NamedTuple):
    length: int | None = None  # the median episode's, if any ended
    fixed_length: bool = False  # whether all were as long
    paid_share: float = 1.0  # of the steps, that give anyone a reward
    paid_late: bool = False  # whether returns differ mostly by what their last step pays
    shared: bool = True  # whether all agents get the same reward
    sides: Sides = ()
    reward_offset: float = (
        0.0  # a large constant in every reward, in episodes that terminate on time
    )
    needs_memory: bool = False
    whole_numbers: bool = False  # whether observations hold nothing else, as on a grid

    @classmethod
    def at(cls, environment: Environment, max_steps: int) -> Look:
        played = _play(environment, max_steps)
        if not played or not all(np.isfinite(each.rewards).all() for each in played):
            return cls()  # training will say what is wrong, and where
        ended = [each for each in played if each.ended]
        lengths = [len(each.rewards) for each in ended]
        rewards = np.concatenate([each.rewards for each in played])
        alive = np.concatenate([each.alive for each in played])
        fixed = len(ended) > 1 and len(set(lengths)) == 1
        sides = find_sides([each.rewards for each in ended or played])
        mean, spread = rewards[alive].mean(), rewards[alive].std()
        has_offset = fixed and all(each.terminated for each in ended) and abs(mean) > 4 * spread
        return cls(
            length=int(np.median(lengths)) if ended else None,
            fixed_length=fixed,
            paid_share=float(rewards.any(1).mean()),
            paid_late=_is_paid_late(ended),
            shared=all(map(_is_shared, played)),
            sides=tuple(tuple(environment.spec.agents[i] for i in side) for side in sides),
            reward_offset=_rounded(mean, spread) if has_offset else 0.0,
            needs_memory=not environment.takes_turns and _needs_memory(played),
            whole_numbers=not any(np.any(x % 1) for each in played for x in each.observations),
        )


def _play(environment: Environment, max_steps: int) -> list[Episode]:
    episodes: list[Episode] = []
    try:
        with contextlib.closing(_episodes(environment, max_steps)) as playing:
            for episode in playing:
                episodes.append(episode)
    except InputError:
        raise
    except Exception:  # as training will meet it too, with a run to keep
        pass
    return episodes


def _episodes(environment: Environment, max_steps: int) -> Generator[Episode]:
    """Those that end within STEPS, and then those in progress if there are too few."""
    spec, rng = environment.spec, np.random.default_rng(SEED)
    copies = 1 if environment.kind == "pettingzoo" else BATCH
    rows: list[list[tuple]] = [[] for _ in range(copies)]
    ended, steps, differ = 0, 0, False
    with environment.vector_env(copies, max_steps) as vector_env:
        view = vector_env.reset(SEED)
        for _ in range(STEPS):
            step = vector_env.step(actions := spec.random_actions(view, rng))
            seen = [o.vector[:, :MAX_AGENTS, : MAX_COLUMNS + 1] for o in view.observations]
            for copy in np.flatnonzero(view.alive.any(1)):
                own = (
                    [x[copy].copy() for x in seen],
                    [x[copy, :MAX_AGENTS].copy() for x in actions],
                )
                rows[copy].append((step.reward[copy], view.alive[copy], *own))
                if step.done[copy]:
                    is_cut = step.cut is not None and step.cut[copy]
                    terminated = not step.next_view.alive[copy].any()
                    yield (episode := _episode(rows[copy], not is_cut, terminated))
                    ended, steps = ended + 1, steps + len(rows[copy])
                    differ, rows[copy] = differ or not _is_shared(episode), []
            # Telling sides apart takes more steps.
            if ended >= max(ENOUGH_EPISODES, copies) and steps >= (
                STEPS if differ else ENOUGH_STEPS
            ):
                return
            view = step.view
    yield from (_episode(own, False, False) for own in rows if own)


def _episode(rows: list[tuple], ended: bool, terminated: bool) -> Episode:
    rewards, alive, *by_group = zip(*rows, strict=True)
    observations, actions = ([*map(np.stack, zip(*each, strict=True))] for each in by_group)
    return Episode(
        np.array(rewards, float), np.array(alive), observations, actions, ended, terminated
    )


def _is_shared(episode: Episode) -> bool:
    present = np.ma.masked_array(episode.rewards, ~episode.alive)
    return bool((present.max(1) == present.min(1)).all())


def _is_paid_late(episodes: list[Episode]) -> bool:
    """The last step's reward, less the usual one, outweighs a half of all the others'."""
    if not episodes:
        return False
    usual = np.median(np.concatenate([each.rewards for each in episodes]))
    sizes = [abs(each.rewards - usual).sum(1) for each in episodes]
    return bool(sum(size[-1] for size in sizes) > 0.5 * sum(size[:-1].sum() for size in sizes))


def _rounded(mean: float, spread: float) -> float:
    """To the rewards' own scale, which keeps chance out of a run's settings."""
    return float(np.round(mean, -int(np.ceil(np.log10(spread))))) if spread else float(mean)


def _needs_memory(episodes: list[Episode]) -> bool:
    groups = range(len(episodes[0].observations))
    return any(_cue_vanishes(episodes, g) or _hides_velocities(episodes, g) for g in groups)


def _cue_vanishes(episodes: list[Episode], group: int) -> bool:
    """Something differs between episodes at their start, and is blank in all second halves."""
    whole = [
        e.observations[group] for e in episodes if e.ended and len(e.alive) > 1 and e.alive.all()
    ]
    if len(whole) < ENOUGH_EPISODES:
        return False
    first = np.stack([seen[0] for seen in whole])
    later = np.concatenate([seen[(len(seen) + 1) // 2 :] for seen in whole])
    common = np.mean(first == np.median(first, axis=0), axis=0) > 0.8  # or else it is a rare event
    return bool((~common & (np.ptp(later, axis=0) == 0)).any())


def _hides_velocities(episodes: list[Episode], group: int) -> bool:
    """Each change in an observation is far better predicted if the last change is known too."""
    rows = []
    for episode in (each for each in episodes if each.alive.all() and len(each.alive) > 2):
        seen, acted = episode.observations[group].astype(float), episode.actions[group]
        change = np.diff(seen, axis=0)
        parts = (change[1:], change[:-1], seen[1:-1], acted[1:-1], np.ones_like(seen[2:, :, :1]))
        rows.append(np.concatenate([np.concatenate(x) for x in parts], axis=1))
    columns = episodes[0].observations[group].shape[-1]
    if not (
        rows and 0 < columns <= MAX_COLUMNS and np.isfinite(table := np.concatenate(rows)).all()
    ):
        return False
    change, with_last, without = table[:, :columns], table[:, columns:], table[:, 2 * columns :]
    moving = change.std(0) > 1e-4 * abs(change).mean(0)
    if len(table) < 10 * table.shape[1] or not moving.any():
        return False
    errors = [(change - x @ np.linalg.lstsq(x, change)[0]).var(0) for x in (with_last, without)]
    return bool(np.mean((errors[0] < 0.25 * errors[1])[moving]) > 0.9)
