"""The default recipe in whole runs: its pool, statistics and guard."""

import json

import pytest
import torch

from mmpose_sfda.adaptation.guard import GuardHook
from mmpose_sfda.adaptation.health import Health
from mmpose_sfda.adaptation.probe import Probe
from mmpose_sfda.adaptation.voting import Voting
from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.weights import estimator_weights, last_checkpoint
from tests.tiny import Watch, runner_for, same_weights, two_ranks

SOURCE = Health(agreement=0.6, fidelity=0.8, spread=2.0, confidence=0.5)
BETTER, WORSE = SOURCE._replace(agreement=0.8), SOURCE._replace(fidelity=0.5)
NO_STATISTICS = {"default_hooks.statistics.samples": 0}


@pytest.fixture
def figures(monkeypatch):
    """Makes the guard see the given figures, one after another."""

    def script(*listed):
        left = list(listed)
        monkeypatch.setattr(Probe, "health", lambda *_: left.pop(0))

    return script


def result(folder):
    weights = estimator_weights(load_checkpoint(last_checkpoint(folder)))
    return weights, json.loads((folder / "guard.json").read_text())


def source_of(tiny):
    return load_checkpoint(tiny.checkpoint)["state_dict"]


def test_the_guard_ends_on_the_last_sound_model(tiny, tmp_path, figures):
    figures(SOURCE, BETTER, BETTER, WORSE)
    runner, teachers = tiny.runner(tmp_path, NO_STATISTICS, "default"), {}

    def look(runner, _):
        teachers[runner.iter] = {k: v.clone() for k, v in runner.model.teacher.state_dict().items()}

    runner.register_hook(Watch(look))
    runner.train()
    weights, record = result(tmp_path)
    assert record["chosen"] == 4 and "drifted" in record["checks"][-1]["objection"]
    assert [round(check["gain"]) for check in record["checks"]] == [13, 13, -18]
    assert record["gain"] == pytest.approx(12.87, abs=0.01) and "+13 points" in record["verdict"]
    assert not same_weights(runner.model.student, weights)
    assert same_weights(weights, teachers[4]) and not same_weights(weights, teachers[5])


@pytest.mark.parametrize(
    ("found", "steps", "chosen"),
    [
        ((SOURCE, WORSE), 2, None),
        ((BETTER, BETTER, BETTER), 3, 3),
        ((SOURCE, BETTER, WORSE, BETTER._replace(agreement=0.9), BETTER, WORSE), 6, 4),
    ],
)
def test_a_run_ends_after_two_checks_in_a_row_with_no_gain(
    tiny, tmp_path, figures, found, steps, chosen
):
    figures(SOURCE, *found)
    options = {"default_hooks.guard.checks": 6, "default_hooks.guard.patience": 2}
    runner = tiny.runner(tmp_path, NO_STATISTICS | options, "default")
    runner.train()
    weights, record = result(tmp_path)
    assert (runner.iter, record["chosen"]) == (steps, chosen)
    assert same_weights(weights, source_of(tiny)) == (chosen is None)


def test_the_source_comes_back_with_its_own_statistics(tiny, tmp_path, figures, monkeypatch):
    agreements = iter([0.1, 0.9])
    monkeypatch.setattr(Probe, "agreement", lambda *_: torch.tensor(next(agreements)))
    figures(SOURCE, SOURCE, SOURCE, WORSE, SOURCE)
    runner, means = tiny.runner(tmp_path, recipe="default"), []
    runner.register_hook(
        Watch(lambda r, _: means.append(r.model.student.backbone.bn1.running_mean.clone()))
    )
    runner.train()
    weights, record = result(tmp_path)
    assert not torch.equal(means[0], weights["backbone.bn1.running_mean"])
    assert same_weights(weights, source_of(tiny))
    assert record["chosen"] is None and "The result is the source model" in record["verdict"]


def test_statistics_stay_where_the_targets_agree_less(tiny, tmp_path, figures, monkeypatch):
    agreements = iter([0.9, 0.1])
    monkeypatch.setattr(Probe, "agreement", lambda *_: torch.tensor(next(agreements)))
    figures(SOURCE, BETTER, BETTER, BETTER)
    tiny.runner(tmp_path, recipe="default").train()
    weights, source = result(tmp_path)[0], source_of(tiny)
    assert all(torch.equal(weights[key], source[key]) for key in source if "running" in key)
    assert not same_weights(weights, source)


@pytest.mark.parametrize(("rate", "reason"), [(1e30, "not finite"), (3.0, "lost its confidence")])
def test_a_wild_rate_gives_the_source_back(tiny, tmp_path, monkeypatch, rate, reason):
    monkeypatch.setattr("mmpose_sfda.adaptation.guard.is_blind", lambda _: False)
    options = {**NO_STATISTICS, "optim_wrapper.optimizer.lr": rate}
    tiny.runner(tmp_path, options, "default").train()
    weights, record = result(tmp_path)
    assert same_weights(weights, source_of(tiny))
    assert record["chosen"] is None and reason in record["verdict"]


def test_a_model_that_sees_nothing_stops_at_once(tiny, tmp_path, figures):
    figures(SOURCE._replace(agreement=0.2))
    runner = tiny.runner(tmp_path, NO_STATISTICS, "default")
    runner.train()
    weights, record = result(tmp_path)
    assert runner.iter == 1 and "no steady pose" in record["verdict"]
    assert same_weights(weights, source_of(tiny))


def test_held_out_crops_are_never_trained_on(tiny, tmp_path, figures, monkeypatch):
    monkeypatch.setattr(GuardHook, "held_out", lambda _, pool: pool // 4)
    figures(SOURCE, BETTER, BETTER, BETTER)
    options = {**NO_STATISTICS, "train_cfg.max_samples": 12}
    runner, drawn = tiny.runner(tmp_path, options, "default"), set()
    runner.register_hook(Watch(lambda _, batch: drawn.update(batch["index"].tolist())))
    runner.train()
    held_out = set(runner.train_loop.workload.held_out.tolist())
    assert (len(drawn), len(held_out), len(drawn | held_out)) == (9, 3, 12)


def test_a_resume_gives_the_same_weights_and_verdict(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("mmpose_sfda.adaptation.guard.is_blind", lambda _: False)
    monkeypatch.setattr("mmpose_sfda.adaptation.guard.objection", lambda *_: None)
    options = {"default_hooks.checkpoint.count": 2}
    tiny.runner(tmp_path / "a", options, "default").train()
    resume = {"resume": True, "load_from": str(tmp_path / "a/iter_3.pth")}
    tiny.runner(tmp_path / "b", {**options, **resume}, "default").train()
    (first, record), (second, again) = result(tmp_path / "a"), result(tmp_path / "b")
    assert same_weights(first, second) and not same_weights(first, source_of(tiny))
    assert record == again


def test_minutes_cap_the_pool_and_the_run_config_keeps_it(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("mmpose_sfda.engine.budget._FEWEST_SAMPLES", 2)
    monkeypatch.setattr("mmpose_sfda.engine.budget.seconds_of", lambda *_: 0.4)  # a batch of 4
    monkeypatch.setattr(Voting, "shares", lambda *_: torch.tensor([1.0, 0, 1, 1, 0, 1, 0, 0]))
    options = {**NO_STATISTICS, "default_hooks.guard.checks": 0, "train_cfg.minutes": 1}
    loop = tiny.runner(tmp_path / "a", options, "default").train_loop
    # A crop takes 8 + 4 + 6 passes of 0.1 s, and 24 s of the 60 may go to them.
    assert loop.samples == 13 and 80 <= loop.max_iters <= 87
    loop._max_iters = 1
    loop.runner.train()
    again = runner_for(tmp_path / "a/run_config.py", tmp_path / "b", {}).train_loop
    assert again.dataloader.sampler.pool.tolist() == loop.dataloader.sampler.pool.tolist()


def test_a_run_too_short_for_the_usual_crops_takes_fewer(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("mmpose_sfda.engine.budget._BARE_SAMPLES", 2)
    monkeypatch.setattr("mmpose_sfda.engine.budget.seconds_of", lambda *_: 0.4)
    monkeypatch.setattr(Voting, "shares", lambda *_: torch.tensor([1.0, 0, 1, 1, 0, 1, 0, 0]))
    options = {**NO_STATISTICS, "default_hooks.guard.checks": 0}
    loops = [
        tiny.runner(tmp_path / name, options | {"train_cfg.minutes": minutes}, "default").train_loop
        for name, minutes in dict(short=0.4, longer=1.5).items()
    ]
    # A crop takes 1.8 s. All of them take over 40% of either run, but only the first needs fewer.
    assert [loop.samples for loop in loops] == [5, len(loops[1].dataloader.dataset)]


def test_two_ways_of_labelling_are_refused(tiny, tmp_path):
    with pytest.raises(InputError, match="in one way"):
        tiny.runner(tmp_path, {"model.losses.consensus": dict(type="ConsensusLoss")}).train()


RANKS = """
import sys, torch
from pathlib import Path
from mmpose_sfda.adaptation import guard
from tests.tiny import Tiny, progress_of
guard.is_blind, guard.objection = lambda _: False, lambda *_: None
runner = Tiny(Path(sys.argv[1])).runner(sys.argv[2], {"launcher": "pytorch"}, "default")
teacher = runner.train().module.teacher.state_dict()
labels = progress_of(runner).selection.labels
torch.save(dict(teacher=teacher, labels=labels), f"{sys.argv[2]}/rank{runner.rank}.pth")
"""


def test_two_ranks_hold_the_same_labels_and_result(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    two_ranks(RANKS, tmp_path, tiny.root, tmp_path)
    first, second = (load_checkpoint(tmp_path / f"rank{rank}.pth") for rank in (0, 1))
    assert same_weights(first["teacher"], second["teacher"])
    assert not same_weights(first["teacher"], source_of(tiny))
    assert torch.equal(first["labels"], second["labels"]) and first["labels"][..., 2].sum(1).all()
