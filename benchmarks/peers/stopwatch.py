"""The timing inside each library's process, and how its figures get back to `compare.py`."""

import json
import sys
import time
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from statistics import median

LAP_SECONDS = 0.5


class Finished(Exception):
    """Carries the figures out of a training loop, which may have no other way to stop."""

    def __init__(self, **figures):
        self.figures = figures


class Laps:
    """The median speed over `seconds` of steady work. With 0 seconds, the time to a first mark."""

    def __init__(self, seconds):
        self.seconds, self.marks, self.updates = seconds, [], []

    def mark(self, steps, update_seconds=None):
        """Note the steps done so far and, if it is known, how long the latest update took."""
        if not self.seconds:
            raise Finished(seconds=since_launch())
        now = time.perf_counter()
        if update_seconds is not None and len(self.marks) > 1:
            self.updates.append(update_seconds)
        if not self.marks or now - self.marks[-1][0] >= LAP_SECONDS:
            self.marks.append((now, steps))
        steady = self.marks[1:]  # the first lap warms up
        if steady and steady[-1][0] - steady[0][0] >= self.seconds:
            laps = pairwise(steady)
            rates = [(after - before) / (end - start) for (start, before), (end, after) in laps]
            update = {"update_ms": 1000 * median(self.updates)} if self.updates else {}
            raise Finished(steps_per_second=median(rates), laps=rates, **update)


class Race:
    """The time from launch until a score comes down to `distance`, or until the `deadline`."""

    def __init__(self, distance, deadline):
        self.distance, self.deadline, self.curve = distance, deadline, []

    def mark(self, seconds, distance):
        self.curve.append((seconds, distance))
        if distance <= self.distance or seconds >= self.deadline:
            self.finish()

    def finish(self):
        seconds, distance = self.curve[-1]
        raise Finished(seconds=seconds, unreached=distance > self.distance, curve=self.curve)


def repeat(play, steps, seconds):
    """Time a function that takes `steps` steps at each call."""
    laps, done = Laps(seconds), 0
    while True:
        play()
        done += steps
        laps.mark(done)


def repeat_episode(env, plan, copies, seconds):
    """Time an environment that is stepped from Python, through the actions in `plan`."""

    def play():
        env.reset()
        for actions in plan:
            env.step(actions)

    repeat(play, len(plan) * copies, seconds)


def since_launch():
    return time.time() - _request()["launched"]


def serve(package, *tasks):
    """Run the one of `tasks` that the command line asks for, and save its figures."""
    request = _request()
    try:
        {task.__name__: task for task in tasks}[request["task"]](**request["arguments"])
    except Finished as finished:
        Path(request["out"]).write_text(
            json.dumps(finished.figures | {"version": version(package)})
        )
    else:
        sys.exit("The run ended before it had been timed.")


def _request():
    return json.loads(sys.argv[1])
