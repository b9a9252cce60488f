"""AgileRL's MADDPG, in its own training loop, with a population of one: W1 and W2."""

import contextlib
import time

import torch
from agilerl.algorithms import MADDPG
from agilerl.components.replay_buffer import ReplayBuffer
from agilerl.modules import EvolvableMLP
from agilerl.training.train_multi_agent_off_policy import train_multi_agent_off_policy
from agilerl.utils.utils import make_multi_agent_vect_envs
from agilerl.vector.dummy_vec_env import PzDummyVecEnv
from stopwatch import Laps, serve
from workloads import FIRST_UPDATE, REPLAY, TRAINING, pettingzoo_env


# Its stock networks add an encoder and layer normalisation, which would be more work.
class Actor(EvolvableMLP):
    def rescale_output_action(self, action):
        low, high = self.bounds
        return low + (high - low) * (action + 1) / 2


class Critic(EvolvableMLP):
    def forward(self, observations, actions):
        return super().forward(torch.cat([*observations.values(), actions], dim=-1))


def networks(sees, does, hidden):
    plain = {"hidden_size": hidden, "layer_norm": False}
    actors = [
        Actor(*seen.shape, *done.shape, output_activation="Tanh", **plain)
        for seen, done in zip(sees, does, strict=True)
    ]
    joint = sum(space.shape[0] for space in (*sees, *does))
    return {"actor_networks": actors, "critic_networks": [Critic(joint, 1, **plain) for _ in sees]}


def train(workload, seconds):
    work, laps, memory = TRAINING[workload], Laps(seconds), ReplayBuffer(REPLAY)

    class Team(MADDPG):
        def get_group_id(self, agent_id):
            return agent_id  # or agent_0 and agent_1 would share their networks

        def learn(self, experiences):
            began = time.perf_counter()
            losses = super().learn(experiences)
            laps.mark(memory.counter, time.perf_counter() - began)
            return losses

    env = pettingzoo_env(work.game)
    agents = sorted(env.possible_agents)  # the order in which it hands out networks
    sees, does = [*map(env.observation_space, agents)], [*map(env.action_space, agents)]
    team = Team(
        sees,
        does,
        agents,
        O_U_noise=False,
        vect_noise_dim=work.copies,
        batch_size=work.batch,
        learn_step=work.steps_per_update,
        lr_critic=1e-3,
        **networks(sees, does, work.hidden),
    )
    for agent, box in zip(agents, does, strict=True):  # only now, as it rebuilds what it is given
        team.actors[agent].bounds = torch.as_tensor(box.low), torch.as_tensor(box.high)
    assert len(team.actors) == len(team.critics) == len(agents)
    if work.copies == 1:
        copies = PzDummyVecEnv(env)
    else:
        copies = make_multi_agent_vect_envs(pettingzoo_env, work.copies, game=work.game)
    with contextlib.closing(copies):
        train_multi_agent_off_policy(
            copies,
            work.game,
            "MADDPG",
            [team],
            memory,
            max_steps=10**9,
            evo_steps=10**9,  # so that it never stops to evaluate
            learning_delay=FIRST_UPDATE - 1,
            verbose=False,
        )


if __name__ == "__main__":
    serve("agilerl", train)
