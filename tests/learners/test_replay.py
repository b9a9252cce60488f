import jax
import jax.numpy as jnp
import numpy as np
import pytest

from coterie.learners.replay import Experience, ReplayBuffer
from coterie.spec import Transition, View

COPIES, LENGTHS = 3, np.array([2, 3, 100])  # each copy's episodes have their own length


def transition(time):
    """Every number encodes its copy, agent and time."""
    code = (1000.0 * np.arange(COPIES)[:, None] + 100 * np.arange(2) + time).astype("float32")
    alive = np.ones((COPIES, 2), bool)
    before, after = (View.of(code[..., None] + shift, alive=alive) for shift in (0, 1))
    return Transition(before, (-code[..., None],), code, after, (time + 1) % LENGTHS == 0)


def filled(rows, rounds, change=lambda time, row: row):
    replay = ReplayBuffer(jax.tree.map(lambda leaf: leaf[0], transition(0)), rows, COPIES, None)
    storage, add = replay.empty(), jax.jit(replay.add)
    for time in range(rounds):
        storage = add(storage, time, change(time, transition(time)))
    return Experience(replay, storage, jnp.array(rounds))


@pytest.mark.parametrize(("rounds", "times"), [(4, range(4)), (13, range(7, 13))])
def test_all_fields_of_a_sample_agree_and_only_kept_rows_are_drawn(rounds, times):
    experience = filled(6, rounds)
    batch = experience.transitions(*experience.random_starts(jax.random.key(0), 400, 1), 1, 0.5)
    code = np.asarray(batch.reward)
    np.testing.assert_array_equal(batch.view.observations[0].vector[..., 0], code)
    np.testing.assert_array_equal(batch.next_view.observations[0].vector[..., 0], code + 1)
    np.testing.assert_array_equal(batch.actions[0][..., 0], -code)
    np.testing.assert_array_equal(code[1], code[0] + 100)
    assert set(code[0]) == {1000 * copy + time for copy in range(COPIES) for time in times}


def test_windows_never_reach_past_the_newest_row():
    starts, _ = filled(6, 13).random_starts(jax.random.key(0), 400, 3)
    assert set(np.asarray(starts)) == {7, 8, 9, 10}


def test_n_step_returns_stop_at_an_episodes_end():
    batch = filled(6, 13).transitions(jnp.array([7, 7, 10]), jnp.arange(3), 3, 0.5)
    rewards = [7, 1007 + 0.5 * 1008, 2010 + 0.5 * 2011 + 0.25 * 2012]
    np.testing.assert_allclose(batch.reward[0], rewards)
    np.testing.assert_allclose(batch.discount, [0.5, 0.25, 0.125])
    np.testing.assert_allclose(batch.next_view.observations[0].vector[0, :, 0], [8, 1009, 2013])
    np.testing.assert_allclose(batch.intermediate_discounts, [[0, 0.5, 0.5], [0, 0, 0.25]])
    assert batch.intermediate_views.observations[0].vector[0, :, 2, 0].tolist() == [2011, 2012]


def test_n_step_returns_stop_before_a_diverged_step():
    def diverge(time, row):
        return row._replace(view=row.view._replace(alive=row.view.alive & (time != 2)))

    batch = filled(6, 5, diverge).transitions(jnp.array([0]), jnp.array([2]), 4, 0.5)
    assert batch.reward[0, 0] == 2000 + 0.5 * 2001
    assert batch.discount[0] == 0.25


def test_ending_episodes_marks_one_round_and_changes_nothing_else():
    replay, storage, rounds = filled(6, 5)
    ended = Experience(replay, replay.end_episodes(storage, 3), rounds)
    batch = ended.sequences(jnp.array([2]), jnp.array([2]), 3, 0.5)
    assert batch.done[:, 0].tolist() == [False, True, False]
    assert batch.reward[0, :, 0].tolist() == [2002, 2003, 2004]
