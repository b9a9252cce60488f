"""The work that every library is given, and where it still differs.

W1 and W2 are plain MADDPG: a ReLU actor and critic for each agent, target copies of both, one-step
returns, Adam, and no normalisation, clipping or penalty. An update trains all the agents once.

- W1 is speaker-listener. Coterie's own has five move channels here, so its networks have the
  widths that mpe2 gives, but its speaker picks a symbol by Gumbel-softmax. BenchMARL plays VMAS's,
  with two move channels, and each of its critics sees only its own agent, which is less work.
  It also collects for eleven updates at a time, as is its way.
- All are handed the same mpe2 environment. Coterie takes PettingZoo's checks off it, as it does
  for any user, which more than halves the cost of a step. The peers step it as it comes.
- AgileRL steps its ten copies in ten processes, all on the one core: it has no other way.
- W2 is HalfCheetah 2x3: Coterie's own, and Farama's MaMuJoCo for the peers. All actors have 12
  inputs. Coterie's critics have 23 (the state and actions) and the peers' have 30 (both
  observations and actions), which is 2% more weights. Coterie's episodes are cut at 25 steps.
  BenchMARL has no MaMuJoCo task.
- A peer's update is timed alone, and AgileRL's without drawing its batch. Coterie's is inside a
  compiled loop, so that loop is timed whole, with ten updates to a step.
- Coterie reports only at evaluations, so all its times include some of one episode, with their
  saving. The peers do not evaluate.

W3 steps the reference game with random actions drawn beforehand, giving observations and rewards
and resetting every 25 steps. Coterie's has five move channels and ten symbols here, like mpe2's
and JaxMARL's; VMAS's has two move channels. JaxMARL's `step` computes a reset every time, and
Coterie's only when some copy ends. Each is compiled with its library's own options and generator.

W4 is the time from launch to a result on the reference game, with one seed. It compares tasks of
one kind and not equal work: Coterie has its defaults, its own game and an empty compilation cache;
XuanCe has settings for short runs, and mpe2's game with ten continuous message channels. Both are
scored on 500 episodes: Coterie on the clock, and XuanCe off it.

A launch is W1 from the start of the process to the end of the first update, after an earlier
launch has filled the caches.
"""

from typing import NamedTuple

HORIZON = 25
REPLAY = 100_000
FIRST_UPDATE = 1100  # the step at which it falls: replay holds a whole batch by then
SCORED_EPISODES = 500


class Training(NamedTuple):
    game: str
    hidden: list[int]
    batch: int
    copies: int
    steps_per_update: float


TRAINING = {
    "W1": Training("speaker-listener", [64, 64], batch=1024, copies=10, steps_per_update=100),
    "W2": Training("half-cheetah-2x3", [400, 300], batch=100, copies=1, steps_per_update=1),
}


def pettingzoo_env(game):
    """Farama's form of a game. Imports wait until here, since not every peer has both."""
    if game == "half-cheetah-2x3":
        from gymnasium_robotics import mamujoco_v1

        return mamujoco_v1.parallel_env("HalfCheetah", "2x3")
    from mpe2 import simple_reference_v3, simple_speaker_listener_v4

    module = {"speaker-listener": simple_speaker_listener_v4, "reference": simple_reference_v3}
    return module[game].parallel_env(max_cycles=HORIZON, continuous_actions=True)
