"""Finding the sides of a game in which some agents gain what others lose, from its rewards."""

import numpy as np
from jaxtyping import Float

Rewards = Float[np.ndarray, "steps agents"]

SIGNIFICANT = 4  # standard deviations
MIN_EPISODES = 16  # for returns to be judged constant


def find_sides(episodes: list[Rewards]) -> list[list[int]]:
    """Agents whose rewards go together form a side. There are none unless one opposes the rest."""
    rewards, returns = np.concatenate(episodes), np.array([each.sum(0) for each in episodes])
    sides: list[list[int]] = []
    for agent, own in enumerate(rewards.T):
        allied = (side for side in sides if _allied(own, rewards[:, side[0]]))
        if (side := next(allied, None)) is None:
            sides.append(side := [])
        side.append(agent)

    def opposes_the_rest(side: list[int]) -> bool:
        ours, theirs = rewards[:, side], np.delete(rewards, side, axis=1)
        by_episode = returns[:, side].sum(1), np.delete(returns, side, axis=1).sum(1)
        return (
            _cancel(ours.sum(1), theirs.sum(1))
            or _cancel(ours.mean(1), theirs.mean(1))
            or (len(returns) >= MIN_EPISODES and _correlation(*by_episode) < -0.99)
            or _move_apart(ours.sum(1), theirs.sum(1))
        )

    return sides if len(sides) > 1 and any(map(opposes_the_rest, sides)) else []


def _allied(a: np.ndarray, b: np.ndarray) -> bool:
    return np.array_equal(a, b) or _correlation(a, b) > 0.5


def _cancel(a: np.ndarray, b: np.ndarray) -> bool:
    return bool(abs(a + b).max() < 1e-5 * abs(a).max())


def _move_apart(a: np.ndarray, b: np.ndarray) -> bool:
    """A sign test: when both rewards change, they mostly change in opposite directions."""
    # Agents that are paid in turn would pass too, so count only around steps that pay both.
    both = (a != 0) & (b != 0)
    signs = np.sign(np.diff(a) * np.diff(b))[both[1:] | both[:-1]]
    count, excess = np.count_nonzero(signs), -signs.sum()
    return bool(excess > max(count / 3, SIGNIFICANT * count**0.5))


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.corrcoef(a, b)[0, 1]) if np.ptp(a) and np.ptp(b) else 0.0
