"""Coterie's side of every workload."""

from stopwatch import Finished, Laps, Race, serve, since_launch
from workloads import FIRST_UPDATE, HORIZON, REPLAY, SCORED_EPISODES, TRAINING, pettingzoo_env

import coterie

# What the paper's recipe has, and the peers' MADDPG does not.
EXTRAS = ("grad_clip", "weight_decay", "raw_penalty", "action_penalty")
OPTIONS = {"speaker-listener": {"move_channels": 5}, "half-cheetah-2x3": {"torso": True}}
# Updates between evaluations: enough that those cost next to nothing.
UPDATES_PER_LAP, UPDATES_PER_PETTINGZOO_LAP = 500, 50


def train(workload, seconds, pettingzoo=False):
    _train(TRAINING[workload], seconds, pettingzoo)


def update(workload, seconds):
    work = TRAINING[workload]._replace(copies=1, steps_per_update=0.1)
    try:
        _train(work, seconds, pettingzoo=False)
    except Finished as finished:
        milliseconds = 1000 * work.steps_per_update / finished.figures["steps_per_second"]
        raise Finished(update_ms=milliseconds, laps=finished.figures["laps"]) from None


def _train(work, seconds, pettingzoo):
    laps, game = Laps(seconds), work.game
    lap = work.steps_per_update * (UPDATES_PER_PETTINGZOO_LAP if pettingzoo else UPDATES_PER_LAP)
    learner = {"hidden": work.hidden, "batch_size": work.batch, "random_steps": 0}
    if game == "speaker-listener" and not pettingzoo:
        learner["logit_penalty"] = 0.0  # another extra, which only a game with symbols has
    run = {
        "envs": work.copies,
        "steps_per_update": work.steps_per_update,
        "learning_starts": int(FIRST_UPDATE - work.steps_per_update),
        "replay_size": REPLAY,
        "eval_every": round(lap) if seconds else FIRST_UPDATE,
        "eval_episodes": 1,
        "max_episode_steps": HORIZON,  # or an evaluation of a robot would take 1,000 steps
    }
    coterie.train(
        (lambda: pettingzoo_env(game)) if pettingzoo else game,
        algo="maddpg",
        recipe="paper",
        steps=10**9,
        settings={
            "env": {} if pettingzoo else OPTIONS[game],
            "learner": learner | dict.fromkeys(EXTRAS, 0.0),
            "run": run,
        },
        callback=lambda record: record["updates"] and laps.mark(record["step"]),
        progress=False,
    )


def step_world(copies, seconds):
    from compiled_loop import time_world

    from coterie._internal.compilation import compiled, random_key
    from coterie.envs import registry
    from coterie.envs.world import reset_copies, step_copies

    world = registry.make("reference", {"move_channels": 5, "symbols": 10})
    (group,) = world.spec.groups

    def step(state, actions):
        state, outcome, _ = step_copies(world, state, (actions,), HORIZON)
        return state, (outcome.view.observations, outcome.reward)

    state = compiled(lambda key: reset_copies(world, copies, key))(random_key(0))
    time_world(step, state, (copies, group.size, group.action_size), copies, seconds, compiled)


def learn(distance, deadline, seed):
    race = Race(distance, deadline)
    coterie.train(
        "reference",
        seed=seed,
        settings={"run.eval_episodes": SCORED_EPISODES},
        callback=lambda record: race.mark(since_launch(), record["distance"]),
        progress=False,
    )
    race.finish()


if __name__ == "__main__":
    serve("coterie", train, update, step_world, learn)
