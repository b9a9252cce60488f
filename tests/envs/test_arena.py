"""The 3D world's motion, views and pictures, against geometry worked out by hand."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from coterie.envs.arena.scene import ArenaState, Scene
from coterie.envs.arena.world import Reference3D, Reference3DOptions
from coterie.envs.world import reset_copies
from coterie.errors import InputError

KEY = jax.random.key(0)
RED, GREEN, BLUE = range(3)
A, B, C = np.eye(3).tolist()
BEHIND = (-1, -1)
FOCUS, HORIZON, EYE = 76.8, 48, 0.36  # pixels, rows and world units


def arena(**options):
    return Reference3D(Reference3DOptions(**options))


WORLD = arena()
observe, step = jax.jit(WORLD.observe), jax.jit(WORLD.step)


def scene(at=(0, 0), heading=0, balls=(), partner=BEHIND, partner_heading=0, goals=(0, 0)):
    """Robot 0, by default at the centre and facing along x. What is not given is behind it."""
    balls = [*balls, BEHIND, BEHIND, BEHIND][:3]
    bodies = Scene(*map(np.float32, ([at, partner], [heading, partner_heading], balls)))
    return ArenaState(bodies, np.int32(goals), np.zeros((1, 2, 3), np.float32))


def picture(state, look=observe):
    return np.asarray(look(state).observations[0].images[0][0]).astype(int)


def showing(pixels, colour):
    """Where one channel far outweighs the others."""
    return pixels[..., colour] > 1.4 * np.delete(pixels, colour, axis=-1).max(axis=-1) + 5


def ball_in_view(pixels, colour):
    """The left, right, top and bottom edges of a ball, in pixels from the picture's corner."""
    rows, columns = np.nonzero(showing(pixels[HORIZON:], colour))
    return columns.min(), columns.max() + 1, HORIZON + rows.min(), HORIZON + rows.max() + 1


def red_on_radar(**where):
    """The centre of the red dot's light, in pixels ahead and to the left of the radar's centre."""
    radar = picture(scene(**where))[:48, :48]
    light = np.where(radar[..., 1] < 80, radar[..., 0] - 0.85 * radar[..., 1], 0)
    light *= light > 3
    ticks = 23.5 - np.arange(48)
    return np.array([light.sum(1) @ ticks, light.sum(0) @ ticks]) / light.sum(), light.sum()


def test_a_robot_turns_and_then_drives_at_up_to_its_limits():
    state, _ = step(scene(partner=(0, 0)), (np.float32([[1, 1, *A], [-0.5, 0, *A]]),), KEY)
    assert_allclose(state.scene.heading, [0.5, 0])
    expected = [0.15 * np.array([np.cos(0.5), np.sin(0.5)]), [-0.075, 0]]
    assert_allclose(state.scene.position, expected, atol=1e-6)


def test_a_robot_slides_along_a_wall():
    state = scene(at=(1.05, 0), heading=np.pi / 4, partner=(0, -1.1), partner_heading=-np.pi / 2)
    state, _ = step(state, (np.float32([[1, 0, *A]] * 2),), KEY)
    assert_allclose(state.scene.position, [[1.1, 0.15 / np.sqrt(2)], [0, -1.1]], atol=1e-6)


def test_goals_messages_and_rewards_are_those_of_reference():
    state = scene((0.2, 0), np.pi / 2, [(1, 0.1), (0, 0), (-0.1, 0.4)], (1, 0), goals=(RED, BLUE))
    state, reward = step(state, (np.float32([[0, 0, *B], [0, 0, *C]]),), KEY)
    view = observe(state)

    assert_array_equal(view.observations[0].vector, [A + C, C + B])
    assert_allclose(WORLD.reward_parts(state), [-0.5, -0.1], rtol=1e-6)
    assert_allclose(reward, [-0.3, -0.3], rtol=1e-6)
    assert WORLD.measure(state) == pytest.approx({"success": 0.5, "distance": 0.3})
    # Robot 0 faces along y, so its left is -x. Balls, the partner, the goal, its name, the word.
    visible = [0.1, -0.8, 0, 0.2, 0.4, 0.3, 0, -0.8]
    assert_allclose(view.facts[0], [*visible, 0.4, 0.3, *C, *C], atol=1e-6)
    assert_allclose(view.facts[1, 6:], [-0.8, 0, 0, 0.1, *A, *B], atol=1e-6)
    assert WORLD.spec.visible_facts == len(visible)
    robots = [0.2, 0, 0, 1, *A, *B, 1, 0, 1, 0, *C, *C]
    assert_allclose(view.state, [1, 0.1, 0, 0, -0.1, 0.4, *robots], atol=1e-6)


def test_starts_are_uniform():
    position, heading, balls = jax.jit(lambda: reset_copies(WORLD, 1024, KEY).states.scene)()
    for values in (position, heading / np.pi, balls):
        assert_allclose(np.quantile(values, [0, 0.25, 0.5, 1]), [-1, -0.5, 0, 1], atol=0.06)


def test_episodes_last_40_steps():
    vector_env = arena(image_size=16).vector_env(copies=1, max_steps=1000)
    vector_env.reset(seed=0)
    done = [vector_env.step((np.zeros((1, 2, 5), np.float32),)).done[0] for _ in range(41)]
    assert np.flatnonzero(done).tolist() == [39]


@pytest.mark.parametrize("options", [{}, {"image_size": 200, "landmarks": 8, "symbols": 5}])
def test_views_have_the_declared_shapes(options):
    world = arena(**options)
    made = jax.eval_shape(lambda key: world.observe(world.reset(key)), KEY)
    layouts = (jax.tree.map(lambda x: (x.shape, x.dtype), v) for v in (made, world.spec.zeros()))
    assert next(layouts) == next(layouts)


def test_more_balls_than_colours_are_refused():
    with pytest.raises(InputError, match=r"env\.landmarks = 9"):
        Reference3DOptions.parse({"landmarks": 9}, "env.")


@pytest.mark.parametrize("distance", [0.5, 1.0])
def test_a_ball_straight_ahead_has_the_place_and_size_that_a_pinhole_gives(distance):
    half_width = FOCUS * np.tan(np.arcsin(0.1 / distance))
    dip, half_angle = (
        np.arctan2(EYE - 0.1, distance),
        np.arcsin(0.1 / np.hypot(distance, EYE - 0.1)),
    )
    top, bottom = HORIZON + FOCUS * np.tan([dip - half_angle, dip + half_angle])
    edges = ball_in_view(picture(scene(balls=[(distance, 0)])), RED)
    assert_allclose(edges, [64 - half_width, 64 + half_width, top, bottom], atol=1)


def test_turning_left_moves_a_ball_to_the_right_and_one_behind_is_not_seen():
    left, right, *_ = ball_in_view(picture(scene(heading=0.4, balls=[(1, 0)])), RED)
    assert (left + right) / 2 == pytest.approx(64 + FOCUS * np.tan(0.4), abs=1)
    assert not showing(picture(scene(balls=[(-0.5, 0)]))[HORIZON:], RED).any()


@pytest.mark.parametrize(("near", "far"), [(RED, GREEN), (GREEN, RED)])
def test_the_nearer_ball_hides_a_part_of_the_farther(near, far):
    def areas(places):
        pixels = picture(scene(balls=[places.get(ball, BEHIND) for ball in range(3)]))[HORIZON:]
        return showing(pixels, near).sum(), showing(pixels, far).sum()

    both = areas({near: (0.8, 0), far: (1, 0)})
    assert both[0] == pytest.approx(areas({near: (0.8, 0)})[0], rel=0.05)
    assert 0 < both[1] < 0.6 * areas({far: (1, 0)})[1]


def test_a_ball_is_lit_from_above_and_casts_a_shadow():
    pixels, empty = picture(scene(balls=[(0.6, 0)])), picture(scene())
    _, _, top, bottom = ball_in_view(pixels, RED)
    assert pixels[top + 6, 64, RED] > pixels[bottom - 2, 64, RED] + 50
    assert (pixels[bottom + 1, 64] < empty[bottom + 1, 64] - 20).all()


def test_the_partner_hides_a_ball_and_shows_its_visor_only_from_the_front():
    def look(**partner):
        return picture(scene(balls=[(0.95, 0)], **partner))[HORIZON:]

    facing, leaving = (look(partner=(0.6, 0), partner_heading=turn) for turn in (np.pi, 0))
    assert showing(facing, RED).sum() < 0.5 * showing(look(), RED).sum()
    dark = [(pixels.max(axis=-1) < 65).sum() for pixels in (facing, leaving)]
    assert dark[0] > 40 > 5 > dark[1]


@pytest.mark.parametrize(
    ("at", "heading", "distance"), [((0, 0), 0, 1.3), ((0.2, -0.8), -np.pi / 2, 0.5)]
)
def test_a_wall_meets_the_floor_where_a_pinhole_puts_it(at, heading, distance):
    column = picture(scene(at, heading))[HORIZON:, 64]
    floor = column[:, RED] > column[:, BLUE]  # the floor is warm; the wall and sky are cool
    assert floor.argmax() == pytest.approx(FOCUS * EYE / distance, abs=1)


def test_the_floor_is_a_faint_pattern_fixed_to_the_world():
    here, one_tile_on, two_tiles_on = (
        picture(scene(at=(-0.8 + 0.325 * tiles, 0.1)))[90:, 44:84, RED] for tiles in range(3)
    )
    assert 8 < np.ptp(here) < 20
    assert np.corrcoef(here.ravel(), one_tile_on.ravel())[0, 1] < -0.95
    assert_allclose(two_tiles_on, here, atol=1)


@pytest.mark.parametrize(
    ("heading", "bearing"), [(0, (1, 0)), (np.pi / 2, (0, -1)), (np.pi, (-1, 0))]
)
def test_the_radar_is_centred_on_the_robot_and_turns_with_it(heading, bearing):
    dot, _ = red_on_radar(at=(-0.5, 0.2), heading=heading, balls=[(0.3, 0.2)])
    assert_allclose(dot / np.linalg.norm(dot), bearing, atol=0.01)


def test_the_radar_shows_moves_of_a_fraction_of_a_pixel():
    ahead = [red_on_radar(balls=[(x, 0)])[0][0] for x in np.arange(0.5, 0.6, 0.01)]
    assert (np.diff(ahead) > 0.05).all()
    assert (np.diff(ahead) < 0.2).all()


def test_the_farthest_ball_is_whole_on_the_radar():
    far, far_light = red_on_radar(at=(-1.1, -1.1), heading=np.pi / 4, balls=[(1, 1)])
    _, near_light = red_on_radar(at=(-1.1, -1.1), heading=np.pi / 4, balls=[(0, 0)])
    assert far[0] > 18
    assert far_light == pytest.approx(near_light, rel=0.03)


def test_without_the_radar_nothing_behind_the_robot_is_seen():
    look = jax.jit(arena(radar=False).observe)
    one, other = scene(balls=[(-0.5, 0.5)]), scene(balls=[(-0.9, 0)], partner=(-0.6, 0.9))
    assert_array_equal(picture(one, look), picture(other, look))
    rows, columns = np.nonzero((picture(one, look) != picture(one)).any(axis=-1))
    assert (rows.max(), columns.max()) == (47, 47)


def test_a_picture_gives_away_no_goal():
    assert_array_equal(picture(scene(goals=(0, 1))), picture(scene(goals=(2, 0))))


def test_a_smaller_picture_is_the_same_view():
    state = scene(heading=0.2, balls=[(0.6, 0), (1, 0.5)], partner=(0.7, 0.5))
    averaged = picture(state).reshape(64, 2, 64, 2, 3).mean(axis=(1, 3))
    assert np.abs(picture(state, jax.jit(arena(image_size=64).observe)) - averaged).mean() < 1


def test_watch_shows_each_robots_picture_on_its_side():
    state = scene(heading=0, balls=[(0.5, 0), (-0.5, 0)], partner=(0, 0), partner_heading=np.pi)
    *_, frame = WORLD.draw(state, state)
    left, _, right = np.split(frame[150:300].astype(int), [296, -296], axis=1)
    seen = [[showing(side, ball).sum() > 1000 for ball in (RED, GREEN)] for side in (left, right)]
    assert seen == [[True, False], [False, True]]
