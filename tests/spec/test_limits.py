import subprocess
import sys
from functools import partial, reduce
from pathlib import Path

import numpy as np
import pytest
import toy_envs as toys
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from coterie import EnvSpec, Group, InputError
from coterie.envs import registry

SMALL = Discrete(2)
TOO_LARGE = {
    "1,000,000 numbers in the observation of agent 'agent_0'.* 262,144": (Discrete(10**6), SMALL),
    "400,000 numbers in the observation": (Tuple([Discrete(10**5)] * 4), SMALL),
    "in the observation": (MultiDiscrete([2**62] * 4), SMALL),
    "1,000,000,000,000 numbers in the observation": (MultiBinary(10**12), SMALL),
    "bytes in the images": (Tuple([Box(0, 255, (1000, 1000, 3), np.uint8)] * 12), SMALL),
    "1,000,000,000,000 numbers in the action.* 65,536": (SMALL, Discrete(10**12)),
    "80,000 numbers in the action": (SMALL, MultiBinary(40_000)),
    "100,000 numbers in the action": (SMALL, Box(-1, 1, (10**5,))),
    "2,000 branches": (SMALL, MultiDiscrete([2, 3] * 1000)),
    "32 levels": (reduce(lambda inner, _: Dict(a=inner), range(2000), SMALL), SMALL),
}


@pytest.mark.parametrize("message", TOO_LARGE)
def test_an_oversized_space_is_refused(message):
    sees, does = TOO_LARGE[message]
    with pytest.raises(InputError, match=message):
        Group(("agent_0",), sees, does)
    with pytest.raises(InputError, match=message):
        registry.make(lambda: toys.Toy([sees] * 2, [does] * 2), {})


def test_an_oversized_team_is_refused():
    with pytest.raises(InputError, match="10,001 agents"):
        registry.make(partial(toys.Toy, agents=10_001), {})
    with pytest.raises(InputError, match="numbers in the team's"):
        registry.make(partial(toys.Toy, Discrete(10**5), agents=200), {})
    with pytest.raises(InputError, match="numbers in the team's"):
        EnvSpec((Group(("a",), SMALL, SMALL),), state_size=10**9)


def test_the_limits_lie_above_large_real_tasks():
    atari = Group(("float pictures",), Box(0, 1, (210, 160, 3)), Discrete(18))
    cards = Group(("dou dizhu",), Box(0, 255, (2160, 3840, 3), np.uint8), Discrete(27_472))
    army = Group(tuple(map(str, range(1000))), Box(0, 2, (13, 13, 41)), Discrete(21))
    assert len(EnvSpec((atari, cards, army)).agents) == 1002


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it limits memory with ulimit")
@pytest.mark.parametrize("spaces", ["Discrete(10**6)", "Discrete(2), Discrete(10**10)"])
def test_the_refusal_needs_little_memory(tmp_path, spaces):
    source = Path(toys.__file__).read_text("utf-8")
    (tmp_path / "huge.py").write_text(f"{source}\nmake = lambda: Toy({spaces})\n")
    command = f"ulimit -v 4000000; exec {sys.executable} -m coterie train huge.py:make"
    result = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, "the limit is" in result.stderr) == (2, True), result.stderr
