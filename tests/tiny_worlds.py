"""JAX worlds small enough to learn in a second, each with a known answer."""

import json
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from safetensors.numpy import load_file

import coterie
from coterie import EnvSpec, Group, View
from coterie.learners.ddpg import DDPG

EXAMPLES = Path(__file__).parents[1] / "examples"
SMALL = {
    "learner.hidden": [16],
    "learner.batch_size": 32,
    "run.envs": 8,
    "run.eval_episodes": 8,
    "run.eval_every": 400,
}
SMALL_REPLAY = {**SMALL, "run.learning_starts": 64, "run.replay_size": 512}


def box(size):
    return spaces.Box(-1, 1, (size,), np.float32)


class Roles(coterie.World):
    """Both agents see the same coin. One must follow it and the other oppose it, in one step.

    Perfect play scores 0. Agents that act alike score -0.25 at best.
    """

    horizon = 1

    def __init__(self, discrete=False):
        self.discrete = discrete
        team = Group(("follower", "opposer"), box(1), spaces.Discrete(2) if discrete else box(1))
        self.spec = EnvSpec((team,), credit=((0,), (1,)), facts_size=1)

    def reset(self, key):
        return {"coin": jax.random.rademacher(key, (), float), "errors": jnp.zeros(2)}

    def step(self, state, actions, key):
        action = actions[0][:, 1] - 0.5 if self.discrete else actions[0][:, 0]
        errors = (action - self.wanted(state)) ** 2
        return {**state, "errors": errors}, jnp.full(2, -errors.mean())

    def observe(self, state):
        return View.of(jnp.full((2, 1), state["coin"]), facts=self.wanted(state)[:, None])

    def reward_parts(self, state):
        return -state["errors"]

    def wanted(self, state):
        return state["coin"] * jnp.array([0.5, -0.5])


class LateRoles(Roles):
    """The same, but only the first step's actions count, and they are paid for two steps later.

    With one-step returns, the payment reaches them only by bootstrapping twice.
    """

    horizon = 3

    def __init__(self, discrete=False):
        super().__init__(discrete)
        team = replace(self.spec.groups[0], observation_space=box(5))
        self.spec = replace(self.spec, groups=(team,), facts_size=5)

    def reset(self, key):
        return {**super().reset(key), "time": jnp.zeros((), int)}

    def step(self, state, actions, key):
        errors = super().step(state, actions, key)[0]["errors"]
        errors = jnp.where(state["time"] == 0, errors, state["errors"])
        state = {**state, "errors": errors, "time": state["time"] + 1}
        return state, jnp.full(2, self.reward_parts(state).mean())

    def observe(self, state):
        clock = jnp.tile(jax.nn.one_hot(state["time"], 3), (2, 1))
        seen = jnp.column_stack([jnp.full(2, state["coin"]), state["errors"], clock])
        facts = seen.at[:, 0].set(self.wanted(state))
        return View.of(seen, facts=facts, alive=jnp.full(2, state["time"] < self.horizon))

    def reward_parts(self, state):
        return -state["errors"] * (state["time"] == self.horizon)


class Recall(coterie.World):
    """Each agent sees a coin at the first step only, and is paid 1 for naming it at the last."""

    horizon = 5

    def __init__(self):
        self.spec = EnvSpec((Group(("a", "b"), box(2), spaces.Discrete(2)),))

    def reset(self, key):
        return jax.random.bernoulli(key, shape=(2,)), jnp.zeros((), int)

    def step(self, state, actions, key):
        coins, time = state
        right = actions[0][:, 1] == coins
        return (coins, time + 1), jnp.full(2, right.mean() * (time == self.horizon - 1))

    def observe(self, state):
        coins, time = state
        alive = jnp.full(2, time < self.horizon)
        seen = jnp.stack([(2.0 * coins - 1) * (time == 0), jnp.full(2, time / self.horizon)], 1)
        return View.of(seen, alive=alive)


def weights(run):
    return {
        name: array.tobytes() for name, array in load_file(Path(run) / "policy.safetensors").items()
    }


def forget_after(run, step):
    kept = [json.dumps(record) + "\n" for record in run.metrics if record["step"] <= step]
    (run.path / "metrics.jsonl").write_text("".join(kept))


def timeless(run):
    return [{k: v for k, v in record.items() if k != "seconds"} for record in run.metrics]


def network_config(group, seed=0, **settings):
    learner = DDPG(EnvSpec((group,)), DDPG.Settings(last_layer_init=0.0, **settings))
    return learner.network_config(np.random.default_rng(seed))


def final_return(world, algo, out, steps, **changes):
    """Of a small run with one-step returns, so that only bootstrapping carries a reward back."""
    settings = {"learner.hidden": [32, 32], "learner.batch_size": 64, "learner.gamma": 0.9}
    settings |= {"run.envs": 16, "learner.memory": "none"}
    if coterie.Preset.named(algo).family in ("mappo", "ippo"):
        settings |= {"run.steps_per_update": 256, "learner.actor_lr": 3e-3, "learner.gae_lambda": 0}
    else:
        settings |= {"learner.n_step": 1, "run.steps_per_update": 16}
    settings |= {"run.eval_every": steps, "run.eval_episodes": 400, **changes}
    run = coterie.train(world, algo=algo, steps=steps, settings=settings, out=out, progress=False)
    return run.metrics[-1]["return_mean"]
