"""XuanCe's MADDPG, in its own training loop: W1, W2 and W4."""

import time
from argparse import Namespace
from pathlib import Path

import numpy as np
import xuance
from stopwatch import Laps, Race, serve, since_launch
from workloads import FIRST_UPDATE, HORIZON, REPLAY, SCORED_EPISODES, TRAINING, pettingzoo_env
from xuance.environment import REGISTRY_MULTI_AGENT_ENV, RawMultiAgentEnv, make_envs
from xuance.torch.agents import MADDPG_Agents

DEFAULTS = Path(xuance.__file__).parent / "configs/maddpg/mpe/simple_spread_v3.yaml"
# Its defaults are meant for ten million steps, and learn nothing in the first minutes.
SHORT_RUN = {
    "learning_rate_actor": 1e-3,
    "learning_rate_critic": 3e-3,
    "tau": 0.01,
    "training_frequency": 16,
    "use_grad_clip": True,
    "start_noise": 0.3,
    "end_noise": 0.05,
    "running_steps": 200_000,  # over which the noise falls
}
SCORE_SECONDS = 10  # about as many of its steps as lie between Coterie's evaluations
SCORED_TOGETHER = 50


class Farama(RawMultiAgentEnv):
    """XuanCe's own adapter needs `pettingzoo.mpe`, which PettingZoo no longer has."""

    def __init__(self, config):
        super().__init__()
        self.env = env = pettingzoo_env(config.env_id)
        env.reset(seed=config.env_seed)
        self.agents, self.num_agents = env.possible_agents, env.max_num_agents
        self.observation_space = {agent: env.observation_space(agent) for agent in self.agents}
        self.action_space = {agent: env.action_space(agent) for agent in self.agents}
        self.state_space = self.observation_space[self.agents[0]]  # MADDPG reads no state
        self.blank_state = np.zeros(self.state_space.shape, np.float32)
        self.max_episode_steps = getattr(env.unwrapped, "max_cycles", 1000)

    def reset(self):
        return self.env.reset()[0], {}

    def step(self, actions):
        legal = {a: actions[a].clip(box.low, box.high) for a, box in self.action_space.items()}
        observations, rewards, terminated, truncated, _ = self.env.step(legal)
        return observations, rewards, terminated, all(truncated.values()), {}

    def state(self):
        return self.blank_state

    def avail_actions(self):
        return None

    def render(self, *_):
        raise NotImplementedError

    def close(self):
        self.env.close()


def run(game, after_update, seed=0, **settings):
    """Train until `after_update(team, seconds)` raises."""

    class Team(MADDPG_Agents):
        def train_epochs(self, n_epochs=1):
            began = time.perf_counter()
            losses = super().train_epochs(n_epochs)
            after_update(self, time.perf_counter() - began)
            return losses

    REGISTRY_MULTI_AGENT_ENV["farama"] = Farama
    settings |= {"env_name": "farama", "env_id": game, "seed": seed, "env_seed": seed + 1}
    settings |= {"device": "cpu", "logger": "tensorboard", "render": False}
    config = xuance.get_arguments("maddpg", "farama", game, str(DEFAULTS), Namespace(**settings))
    Team(config, make_envs(config)).train(10**9)


def train(workload, seconds):
    work, laps = TRAINING[workload], Laps(seconds)
    run(
        work.game,
        lambda team, spent: laps.mark(team.current_step, spent),
        use_parameter_sharing=False,
        actor_hidden_size=work.hidden,
        critic_hidden_size=work.hidden,
        activation="relu",
        activation_action="sigmoid" if work.game == "speaker-listener" else "tanh",
        learning_rate_actor=1e-3,
        batch_size=work.batch,
        buffer_size=REPLAY,
        parallels=work.copies,
        training_frequency=work.steps_per_update,
        start_training=FIRST_UPDATE,
    )


def learn(distance, deadline, seed):
    race, envs = Race(distance, deadline), []
    paused = scored_at = 0

    def after_update(team, _):
        nonlocal paused, scored_at
        if team.current_step >= SHORT_RUN["running_steps"]:  # or its noise would fall below zero
            team.start_noise, team.delta_noise = team.end_noise, 0
        clock = since_launch() - paused
        if clock >= min(scored_at + SCORE_SECONDS, deadline):
            envs[:] = envs or [pettingzoo_env("reference") for _ in range(SCORED_TOGETHER)]
            race.mark(clock, final_distance(team, envs))
            scored_at, paused = clock, since_launch() - clock

    run("reference", after_update, seed, **SHORT_RUN)


def final_distance(team, envs):
    """The mean distance of an agent from its goal after greedy play, on the same episodes."""
    gaps = []
    for first in range(0, SCORED_EPISODES, len(envs)):
        seen = [env.reset(seed=10**6 + first + index)[0] for index, env in enumerate(envs)]
        for _ in range(HORIZON):
            chosen = team.get_actions(seen, test_mode=True)["actions"]
            seen = [env.step(actions)[0] for env, actions in zip(envs, chosen, strict=True)]
        speakers = [agent for env in envs for agent in env.unwrapped.world.agents]
        gaps += [agent.goal_a.state.p_pos - agent.goal_b.state.p_pos for agent in speakers]
    return float(np.linalg.norm(gaps, axis=1).mean())


if __name__ == "__main__":
    serve("xuance", train, learn)
