"""Frames show each thing where it is, in its colour."""

import subprocess
import sys

import numpy as np
import pytest

from coterie._internal.console import symbol_name
from coterie.envs.particle.physics import Bodies
from coterie.envs.particle.predator_prey import PredatorPrey, PredatorPreyOptions
from coterie.envs.particle.spread import Spread, SpreadOptions
from coterie.envs.particle.talking import (
    Reference,
    ReferenceOptions,
    SpeakerListener,
    SpeakerListenerOptions,
    TalkingState,
)
from coterie.envs.rendering.colours import LANDMARK_COLOURS

RED, GREEN, BLUE = (LANDMARK_COLOURS[name] for name in ("red", "green", "blue"))
DARK, GOLD = (38, 44, 60), (255, 208, 84)
CORNERS = [(-1, -1), (1, -1), (0, -1)]


def bodies(position, landmarks):
    return Bodies(np.float32(position), np.zeros(np.shape(position)), np.float32(landmarks))


def still(world, state):
    return list(world.draw(state, state))[-1]


def where(frame, colour):
    """The pixels of one colour, as x and y in [-1, 1] with y upwards."""
    rows, columns = np.nonzero((frame == colour).all(axis=-1))
    return (np.stack([columns, len(frame) - 1 - rows], axis=1) + 0.5) * 2 / len(frame) - 1


def test_rings_show_own_goals_and_bubbles_the_partners():
    world = Reference(ReferenceOptions())
    scene = bodies([(-0.7, 0.5), (0.7, 0.5)], CORNERS)
    silent = still(world, TalkingState(scene, np.int32([0, 2]), np.zeros((1, 2, 3))))
    talking = still(world, TalkingState(scene, np.int32([0, 2]), np.eye(3)[None, :2]))

    def left_and_right(frame, colour):
        x, y = where(frame, colour).T
        return np.array([np.sum((y > 0) & (x < 0)), np.sum((y > 0) & (x > 0))])

    assert (left_and_right(silent, BLUE) > 0).tolist() == [True, False]
    assert (left_and_right(silent, RED) > 0).tolist() == [False, True]
    assert (left_and_right(talking, RED) > left_and_right(silent, RED)).tolist() == [True, False]


def test_the_stationary_speakers_word_is_shown():
    world, scene = SpeakerListener(SpeakerListenerOptions()), bodies([(0, 0)], CORNERS)
    a, b = (
        still(world, TalkingState(scene, np.int32([1]), np.eye(3)[None, [word]])) for word in (0, 1)
    )
    rows, columns = np.nonzero((a != b).any(axis=-1))
    assert 0 < rows.max() < 100
    assert columns.max() < 140


def test_a_step_is_shown_in_even_parts_and_the_camera_keeps_a_runaway_in_view():
    world = SpeakerListener(SpeakerListenerOptions())

    def listener_x(start, end):
        states = (
            TalkingState(bodies([(x, 0)], CORNERS), np.int32([0]), np.zeros((1, 1, 3)))
            for x in (start, end)
        )
        ink = (where(frame, DARK) for frame in world.draw(*states))
        return np.array([pixels[pixels[:, 1] < 0.5, 0].mean() for pixels in ink])

    near = listener_x(0, 0.6)
    np.testing.assert_allclose(near / near[-1], [1 / 3, 2 / 3, 1], atol=0.01)
    assert (listener_x(3, 5) < 0.9).all()


def test_a_crowded_game_gives_every_landmark_a_colour_of_its_own():
    world = Reference(ReferenceOptions(agents=8, landmarks=20, symbols=40))
    row = [(x, -0.5) for x in np.linspace(-1, 1, 20)]
    state = TalkingState(bodies([(0, 0.6)] * 8, row), np.arange(12, 20), np.eye(40)[None, 32:])
    strip = still(world, state)[325]
    colours, counts = np.unique(strip, axis=0, return_counts=True)
    assert np.sum((counts > 8) & (np.ptp(colours, axis=1) > 70)) == 20
    assert [symbol_name(i) for i in (0, 25, 26, 53)] == ["A", "Z", "AA", "BB"]


@pytest.mark.parametrize(("x", "covered_and_colliding"), [(0.2, False), (0.1, True)])
def test_spread_marks_cover_and_collisions(x, covered_and_colliding):
    frame = still(Spread(SpreadOptions(agents=2)), bodies([(-x, 0), (x, 0)], [(0, 0), (1, 1)]))
    assert where(frame, GREEN).any() == where(frame, RED).any() == covered_and_colliding


def test_on_the_torus_the_prey_crosses_the_edge_and_is_caught_over_it():
    world = PredatorPrey(PredatorPreyOptions(variant="torus"))
    before, after = (
        bodies([(-0.86, 0), (0, 0.5), (0, -0.5), (x, 0)], [(0.5, 0.6)] * 2) for x in (0.92, -0.96)
    )
    frames = list(world.draw(before, after))
    assert all(np.abs(where(frame, GREEN)[:, 0]).min() > 0.9 for frame in frames)
    assert np.ptp(where(frames[1], GREEN)[:, 0]) > 1.9  # half of it on each side
    assert [where(frame, GOLD).any() for frame in frames] == [False, False, True]


def test_the_lit_area_is_the_view_radius():
    world = PredatorPrey(PredatorPreyOptions(variant="torus"))
    frame = still(world, bodies([(0.9, 0.9)] * 4, [(0.9, 0.9)] * 2))
    assert len(where(frame, frame[264, 216])) / 480**2 == pytest.approx(0.4, abs=0.01)


def test_making_a_world_does_not_import_pillow():
    script = (
        "import sys; from coterie.envs import registry;"
        "[registry.make(name, {}) for name in registry.WORLDS]; assert 'PIL' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
