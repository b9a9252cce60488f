"""BenchMARL's MADDPG on VMAS, in its own training loop: W1."""

import time
from dataclasses import replace
from pathlib import Path

import torch
from benchmarl.algorithms import MaddpgConfig
from benchmarl.environments import VmasTask
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.experiment.callback import Callback
from benchmarl.models import MlpConfig
from stopwatch import Laps, serve
from workloads import FIRST_UPDATE, HORIZON, REPLAY, TRAINING


class Timer(Callback):
    def __init__(self, seconds, updates):
        super().__init__()
        self.laps, self.updates = Laps(seconds), updates

    def on_batch_collected(self, batch):
        self.collected = time.perf_counter()

    def on_train_end(self, losses, group):
        if group == list(self.experiment.train_group_map)[-1]:
            spent = time.perf_counter() - self.collected
            self.laps.mark(self.experiment.total_frames, spent / self.updates)


def train(workload, seconds):
    work = TRAINING[workload]
    # It alternates long stretches of collecting and updating. A launch ends at one update.
    updates = FIRST_UPDATE // work.steps_per_update if seconds else 1
    config = replace(
        ExperimentConfig.get_from_yaml(),
        share_policy_params=False,
        clip_grad_val=None,
        off_policy_n_envs_per_worker=work.copies,
        off_policy_collected_frames_per_batch=FIRST_UPDATE,
        off_policy_n_optimizer_steps=updates,
        off_policy_train_batch_size=work.batch,
        off_policy_memory_size=REPLAY,
        evaluation=False,
        evaluation_interval=FIRST_UPDATE,  # checked even with evaluation off
        render=False,
        loggers=[],
        create_json=False,
        save_folder=str(Path.cwd()),
    )
    task = VmasTask.SIMPLE_SPEAKER_LISTENER.get_from_yaml()
    task.config["max_steps"] = HORIZON
    model = MlpConfig(work.hidden, layer_class=torch.nn.Linear, activation_class=torch.nn.ReLU)
    Experiment(
        task=task,
        algorithm_config=MaddpgConfig.get_from_yaml(),  # a critic per group, and so per agent
        model_config=model,
        critic_model_config=replace(model),
        seed=0,
        config=config,
        callbacks=[Timer(seconds, updates)],
    ).run()


if __name__ == "__main__":
    serve("benchmarl", train)
