"""Teams that learn to use the channel, and the reports on them."""

import jax
import numpy as np
import pytest
from channel.talkers import Announcement, Swap
from tiny_worlds import EXAMPLES, final_return

import coterie
from coterie.config.presets import PRESETS
from coterie.config.resolve import resolve
from coterie.learners.replay import Experience
from coterie.training.collectors import WorldCollector
from coterie.training.loop import Loop

TALK = {"channel.symbols": 4}
slow = pytest.mark.slow


def test_a_team_learns_to_talk_and_the_report_reads_its_language(tmp_path):
    assert final_return(Swap, "mappo", tmp_path, 4000, **TALK) == 1
    report = coterie.language(tmp_path)
    assert report["findings"] == []
    assert report["messages"]["shuffle"]["return_mean"] == pytest.approx(0.5, abs=0.06)
    for name, listener in ("ab", "ba"):
        found = report["agents"][name]
        assert sorted(entry["meaning"] for entry in found["dictionary"]) == ["coin: 0", "coin: 1"]
        assert found["information"] == pytest.approx({"coin": 1}, abs=0.02)
        # Half the time the other episode has the other coin, and two one-hots are √2 apart.
        assert found["listeners"] == pytest.approx({listener: 0.5**0.5}, abs=0.1)
    assert coterie.Run(tmp_path).metrics[-1]["bits_per_step"] == 2


@slow
@pytest.mark.parametrize(
    "algo",
    ["ippo", "maddpg", "ddpg", "facmac", "masac", "vdn", f"{EXAMPLES}/own_learner.py:preset"],
)
def test_every_kind_of_learner_does(algo, tmp_path):
    assert final_return(Swap, algo, tmp_path, 12_000, **TALK) == 1


@slow
@pytest.mark.parametrize("algo", [name for name in PRESETS if name.startswith("co")])
def test_q_learners_with_continuous_actions_take_a_channel(algo):
    loop = Loop(*resolve("spread", {}, {"algo": algo, "channel.drop": 0.1, **TALK}))
    loop.trace_round(state := loop.init())
    assert state.learner.joint_policy.networks[0].extractor.communicator


@slow
def test_a_listener_remembers_what_it_heard_from_one_who_has_left(tmp_path):
    memory = {"learner.memory": "gru", "learner.sequence_length": 6, "learner.memory_size": 16}
    assert final_return(Announcement, "mappo", tmp_path, 30_000, **TALK, **memory) == 1


@slow
def test_ppo_learns_from_the_losses_that_it_acted_under():
    flags = {"algo": "mappo", "channel.drop": 0.5, "channel.noise": 0.3, "run.envs": 8, **TALK}
    flags |= {
        "run.steps_per_update": 64,
        "learner.last_layer_init": 100.0,
        "learner.memory": "none",
    }
    loop = Loop(*(resolved := resolve(Swap, {}, flags)))
    collector = WorldCollector(loop, resolved[1], None)
    state = collector.reset(loop.init()._replace(storage=loop.buffer.empty()), 0)
    state = collector.run(state, 7)  # one short of an update
    batch = Experience(loop.buffer, state.storage, 7).sequences(
        np.zeros(8, int), np.arange(8), 7, 1
    )
    # So large a last layer is all but deterministic, and any other input would often act otherwise.
    log_prob = jax.jit(loop.learner.log_prob)
    assert log_prob(state.learner, batch).min() > -5
    clean = batch._replace(view=batch.view._replace(interference=None))
    assert log_prob(state.learner, clean).min() < -10


@slow
def test_a_sweep_shows_what_talking_is_worth(tmp_path):
    grid = {"channel.symbols": [1, 2, 4], "channel.length": [1, 2]}
    settings = {"run.steps_per_update": 256, "run.eval_episodes": 400, "run.eval_every": 10**6}
    source = "channel.talkers:Swap"
    runs = coterie.sweep(source, grid=grid, seeds=1, steps=12_000, settings=settings, out=tmp_path)
    assert len(runs) == 5  # the two silent ones are one
    summary = coterie.report(tmp_path, animation=False)
    (curve,) = summary["environments"][0]["bandwidth"]
    assert [(x["bits_per_step"], x["value"]) for x in curve["points"]][1:] == [
        (2, 1),
        (2, 1),
        (4, 1),
    ]
    assert curve["silent"]["value"] == pytest.approx(0.5, abs=0.06)
    assert "trained in silence" in (tmp_path / "report.html").read_text("utf-8")
    baseline = coterie.language(runs[-1], silent=runs[0])["trained_in_silence"]
    assert baseline["return_mean"] == pytest.approx(0.5, abs=0.06)
