"""Pictures of robots."""

import os
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.colors import rgb_to_hsv

import coterie
from coterie.envs import robots
from coterie.errors import RunError

ORANGE, BLUE = 0.115, 0.56  # the hues of the first two agents


def rendered(robot, max_steps=1000):
    try:
        return robot.vector_env(1, max_steps, render=True)
    except RunError:
        pytest.skip("no OpenGL library")


def without_a_display(script):
    hidden = ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL", "PYOPENGL_PLATFORM")
    env = {name: value for name, value in os.environ.items() if name not in hidden}
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=env)


def columns(picture, hue):
    """The column of each strongly coloured pixel of this hue."""
    hsv = rgb_to_hsv(picture / 255)
    return np.nonzero((abs(hsv[..., 0] - hue) < 0.03) & (hsv[..., 1] > 0.6))[1]


def test_limbs_have_their_agents_colours_however_far_the_robot_runs():
    with rendered(robots.make("half-cheetah-2x3")) as vector_env:
        vector_env.reset(0)
        vector_env.physics.qpos[0, 0] = 500
        vector_env.step((np.zeros((1, 2, 3)),))
        (picture,) = vector_env.frames()
    assert picture.dtype == np.uint8
    back, front = columns(picture, ORANGE), columns(picture, BLUE)
    assert min(len(back), len(front)) > 200
    assert np.ptp(picture[-1]) > 10  # the floor's tiles reach this far
    assert back.max() < picture.shape[1] / 2 < front.min()


def test_the_last_frame_precedes_the_reset():
    robot, pictures = robots.make("swimmer-2x1"), []
    with rendered(robot, 3) as cut, rendered(robot) as endless:
        for vector_env in (cut, endless):
            vector_env.reset(0)
            for _ in range(3):
                vector_env.step((np.ones((1, 2, 1)),))
            pictures += vector_env.frames()
    np.testing.assert_array_equal(*pictures)


def test_a_quick_stepping_robot_plays_in_real_time():
    robot, frames = robots.make("hopper-3x1", {"k": 0}), 0
    with rendered(robot) as vector_env:
        vector_env.reset(0)
        for _ in range(10):
            vector_env.step((np.zeros((1, 3, 1)),))
            frames += len(list(vector_env.frames()))
    assert robot.fps == pytest.approx(25)
    assert frames / robot.fps == pytest.approx(10 * 0.008)


@pytest.mark.skipif(sys.platform != "linux", reason="hides Linux's libraries")
def test_without_opengl_the_error_says_what_to_install():
    script = """
import ctypes
import coterie
from coterie.envs import robots
from coterie.errors import RunError

def load(self, name, *args, load=ctypes.CDLL.__init__, **kwargs):
    if any(library in str(name) for library in ("GL", "OSMesa")):
        raise OSError(f"{name}: cannot open shared object file")
    load(self, name, *args, **kwargs)

ctypes.CDLL.__init__ = load
try:
    robots.make("hopper-3x1").vector_env(1, 10, render=True)
except RunError as error:
    print(error)
"""
    result = without_a_display(script)
    assert "apt-get install libegl1" in result.stdout
    assert result.stderr == ""


def test_one_of_gymnasiums_own_robots_is_drawn_without_a_display():
    rendered(robots.make("hopper-3x1")).close()
    result = without_a_display("""
import gymnasium
from coterie.envs.vector.env_copy import require_picture

with gymnasium.make("Hopper-v5", render_mode="rgb_array") as env:
    env.reset()
    print((frame := require_picture(env.render)).shape, frame.std() > 10)
""")
    assert result.stdout == "(480, 480, 3) True\n", result.stderr


def test_render_gives_a_picture_at_steps_that_a_video_would_skip():
    rendered(robots.make("hopper-3x1")).close()
    env, pictures = coterie.parallel_env("hopper-3x1", render_mode="rgb_array"), set()
    env.reset(seed=0)
    for _ in range(4):
        env.step({agent: np.ones(1, np.float32) for agent in env.agents})
        pictures.add(env.render().tobytes())
    env.close()
    assert len(pictures) == 4
