"""The CPU time of one call of a loaded policy, beside that of the mpe2 step that it serves.

    python benchmarks/policy_call.py [RUN] [--episodes 400]

RUN is a run of mpe2's simple_speaker_listener_v4. Without one, a team of the default size is
trained for a moment: a call costs the same however good the weights are.
"""

import argparse
import tempfile
import time

from mpe2 import simple_speaker_listener_v4

import coterie


def measure(policy, episodes):
    """Seconds per call and per step, timed in turn as they come in a real episode."""
    env = simple_speaker_listener_v4.parallel_env()
    calling = stepping = steps = 0
    for episode in range(episodes):
        observations, _ = env.reset(seed=episode)
        policy.reset()
        while env.agents:
            start = time.process_time()  # of all threads, so work handed to XLA's counts too
            actions = policy(observations)
            chosen = time.process_time()
            observations, *_ = env.step(actions)
            stepping += time.process_time() - chosen
            calling += chosen - start
            steps += 1
    return calling / steps, stepping / steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?")
    parser.add_argument("--episodes", type=int, default=400)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        make = simple_speaker_listener_v4.parallel_env
        policy = coterie.load(options.run or coterie.train(make, steps=100, out=folder))
    call, step = measure(policy, options.episodes)
    print(
        f"policy call {call * 1e6:.0f} µs, mpe2 step {step * 1e6:.0f} µs: {call / step:.2f} of it"
    )


if __name__ == "__main__":
    main()
