"""Everything at its usual size and at ten times it: `python benchmarks/survey.py [PART...]`.

The parts are algorithms, environments, sizes, commands and updates. Figures are CPU time, with
compiling left out. A growth well above 10 means that something grows faster than its work.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from gymnasium import spaces

import coterie
from coterie.config.resolve import resolve
from coterie.envs import registry
from coterie.errors import InputError
from coterie.training.trainer import Trainer

SECONDS = 0.3  # of steady work, for each figure


class Buttons(coterie.World):
    """A world with discrete actions, for the algorithms that need one."""

    horizon = 25
    spec = coterie.EnvSpec(
        (coterie.Group(tuple("abc"), spaces.Box(-1, 1, (16,)), spaces.Discrete(5)),)
    )

    def reset(self, key):
        return np.zeros((3, 16), np.float32)

    def step(self, state, actions, key):
        return 0.9 * state + actions[0][:, :1], actions[0][:, 0]

    def observe(self, state):
        return coterie.View.of(state)


def cpu():
    return sum(os.times()[2:4]) + time.process_time()


def steady(work):
    """Seconds for each call, after a first one."""
    work()
    began, calls = cpu(), 0
    while cpu() - began < SECONDS:
        work()
        calls += 1
    return (cpu() - began) / calls


def training(env, settings):
    """Seconds for each step of training."""
    config, environment = resolve(env, {}, settings)
    trainer = Trainer(config, environment, env)
    rounds = trainer.loop.rounds_to_update(0) * (1 if config.on_policy else 8)
    with tempfile.TemporaryDirectory() as out:
        run = coterie.Run(Path(out))
        run.write_config(trainer.settings())
        with trainer.session(run):
            trainer.run_chunk(trainer.loop.warm_up_rounds, 1)
            seconds = steady(lambda: trainer.run_chunk(trainer.rounds + rounds, 1))
    return seconds / rounds / config.run.envs


def algorithms():
    """A step of training, with the usual batch and ten times it."""
    for algo in coterie.listing()["algorithms"]:
        for env in ("predator-prey", "reference", Buttons):
            with contextlib.suppress(InputError):
                usual = resolve(env, {}, {"algo": algo})[0]
                tenfold = {"learner.batch_size": 10 * usual.learner.batch_size}
                if usual.on_policy:  # whose batches share out a rollout
                    tenfold["run.steps_per_update"] = 10 * usual.run.steps_per_update
                times = [training(env, {"algo": algo} | more) for more in ({}, tenfold)]
                times[1] *= 10 if usual.on_policy else 1
                yield f"{algo} on {getattr(env, '__name__', env)}", *times
                break


def environments():
    """A step of all copies from Python, with the usual copies and ten times as many."""
    for name in coterie.listing()["environments"]:
        config, environment = resolve(name, {}, {})
        yield name, *(stepping(environment, n * config.run.envs) for n in (1, 10))
    pettingzoo = registry.make("mpe2.simple_spread_v4:parallel_env", {}, workers=1)
    yield "mpe2's spread", stepping(pettingzoo, 16), stepping(pettingzoo, 160)


def stepping(environment, copies):
    rng = np.random.default_rng(0)
    with environment.vector_env(copies, 1000) as env:
        view = env.reset(0)
        plan = [environment.spec.random_actions(view, rng) for _ in range(5)]
        return steady(lambda: [env.step(actions) for actions in plan]) / len(plan)


def sizes():
    """A step of training, as one size grows tenfold."""
    for env, key, usual, fixed in [
        ("spread", "env.agents", 3, {}),
        ("reference", "env.landmarks", 4, {}),
        ("reference", "run.envs", 32, {}),
        ("reference", "run.replay_size", 50_000, {"run.learning_starts": 500_000}),
        ("hopper-3x1", "run.envs", 16, {}),
    ]:
        times = (training(env, fixed | {key: n * usual}) for n in (1, 10))
        yield f"{env}, {key} = {usual}", *times


def updates():
    """An update, and a costlier one that it is compared with."""
    alone = {"run.envs": 1, "run.steps_per_update": 0.1, "run.learning_starts": 0}  # ten a step
    searches = ("algo", "comix-amortised", "comix")
    for env, fixed, (key, *values) in [
        ("predator-prey", {"learner.batch_size": 256}, searches),
        ("predator-prey", {"recipe": "paper"}, searches),
        ("reference", {"algo": "maddpg-parts"}, ("env.agents", 2, 8)),
    ]:
        times = (training(env, alone | fixed | {key: value}) / 10 for value in values)
        yield f"{env}, {fixed}, {key} = {values}", *times


def commands():
    """Each through the command line, launch included, and then through Python."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        run = coterie.train("reference", steps=32_000, out="run", progress=False)
        for count in (10, 100):
            for seed in range(count):
                copy = shutil.copytree(run, f"runs{count}/{seed}", ignore=lambda *_: ["checkpoint"])
                coterie.Run(Path(copy)).write_config(run.config | {"seed": seed})
        for words, call, usual in [
            ("list", coterie.listing, None),
            ("check reference", lambda: coterie.check("reference"), None),
            ("export run --out new", lambda: coterie.export(run, out="new"), None),
            ("language run", lambda: coterie.language(run), None),
            ("eval run --episodes {}", lambda n: coterie.evaluate(run, episodes=n), 1000),
            ("watch run --seconds {}", lambda n: coterie.watch(run, seconds=n), 6),
            ("report runs{}", lambda n: coterie.report(f"runs{n}"), 10),
            ("train reference --steps {} --out new", _train, 50_000),
            ("resume new --steps {}", lambda n: coterie.resume("new", steps=n), 64_000),
            ("sweep reference --steps 32000 --seeds {} --out new", _sweep, 1),
        ]:
            amounts = [(usual,), (10 * usual,)] if usual else [()]
            start = run if words.startswith("resume") else None
            _once(call, amounts[0], start)  # fills the cache
            yield (
                f"coterie {words.format(usual)}",
                *(_once(_command, (words.format(*n),), start) for n in amounts),
            )
            yield "  from Python", *(_once(call, n, start) for n in amounts)


def _train(steps):
    coterie.train("reference", steps=steps, out="new", progress=False)


def _sweep(seeds):
    coterie.sweep("reference", steps=32_000, seeds=seeds, out="new", progress=False)


def _command(words):
    subprocess.run(
        [sys.executable, "-m", "coterie", *words.split()], check=True, capture_output=True
    )


def _once(call, arguments, start):
    """Seconds for a call that may write to the folder `new`, which begins as a copy of `start`."""
    shutil.rmtree("new", ignore_errors=True)
    if start:
        shutil.copytree(start, "new")
    began = cpu()
    call(*arguments)
    return cpu() - began


def shown(seconds):
    unit, size = ("s", 1) if seconds > 0.5 else ("ms", 1e-3) if seconds > 5e-4 else ("µs", 1e-6)
    return f"{seconds / size:7.1f} {unit:2}"


if __name__ == "__main__":
    parts = {part.__name__: part for part in (algorithms, environments, sizes, commands, updates)}
    for name in sys.argv[1:] or parts:
        print(f"\n{parts[name].__doc__}")
        for title, usual, *tenfold in parts[name]():
            growth = "".join(f"{shown(large)}  x{large / usual:.1f}" for large in tenfold)
            print(f"{title:60}{shown(usual)}{growth}", flush=True)
