"""Runs that are killed, fill the disk or diverge."""

import contextlib
import itertools
import json
import resource
import signal

import numpy as np
import pytest
import torch

from mmpose_sfda.apis import export
from mmpose_sfda.apis.scripts import errors_in_one_line
from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.videos import video_writer
from mmpose_sfda.io.weights import last_checkpoint
from tests.faults.killed import KILLS, STEPS
from tests.tiny import Watch, python, runner_for, same_weights

EACH_STEP = {"default_hooks.checkpoint.interval": 1, "default_hooks.checkpoint.max_keep_ckpts": 1}


def saved(folder):
    return load_checkpoint(last_checkpoint(folder))


def test_kill_9_at_random_moments_loses_and_replays_nothing(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # OpenMP's threads do not survive a fork
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    python("tests/faults/killed.py", tiny.root, tmp_path)
    runs = json.loads((tmp_path / "runs.json").read_text())
    assert [run["status"] for run in runs] == [-signal.SIGKILL] * KILLS + [0]
    assert all(b["steps"][0] == a["saved"] for a, b in itertools.pairwise(runs))
    assert all(run["saved"] >= run["steps"][-1] for run in runs) and runs[-1]["saved"] == STEPS
    assert sum(run["torn"] for run in runs) >= KILLS / 3 and runs[-1]["torn"] == 0
    assert same_weights(*(saved(tmp_path / name)["state_dict"] for name in ("killed", "unbroken")))


@contextlib.contextmanager
def disk():
    """Yields a function after which no file can grow past so many bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_leaves_the_last_checkpoint_and_the_run_continues(tiny, tmp_path):
    runner = tiny.runner(tmp_path, EACH_STEP)
    with (
        pytest.raises(SystemExit, match=r"iter_5.pth.*--resume"),
        errors_in_one_line(),
        disk() as fill,
    ):
        runner.register_hook(Watch(lambda runner, _: runner.iter == 4 and fill(500_000)))
        runner.train()
    assert [each.name for each in tmp_path.glob("*.pth")] == ["iter_4.pth"]
    resumed = tiny.runner(tmp_path, {**EACH_STEP, "resume": True}).train()
    assert same_weights(resumed, tiny.runner(tmp_path / "unbroken").train())


def test_a_full_disk_leaves_no_cut_result(tiny, tmp_path):
    frames = np.random.default_rng(0).integers(0, 255, (40, 240, 320, 3), np.uint8)
    with disk() as fill:
        fill(300_000)
        with pytest.raises(OSError, match=r"adapted\.pth"):
            export(tiny.root / "run/run_config.py", tiny.checkpoint, tmp_path)
        with pytest.raises(InputError, match="disk"), video_writer(tmp_path / "a.mp4", 25) as write:
            list(map(write, frames))
    assert list(tmp_path.iterdir()) == []


def test_a_resume_never_splits_an_accumulated_step(tiny, tmp_path):
    options = {"optim_wrapper.accumulative_counts": 2, "default_hooks.checkpoint.interval": 3}
    unbroken = tiny.runner(tmp_path / "a", options).train()
    resume = {"resume": True, "load_from": str(min((tmp_path / "a").glob("*.pth")))}
    assert same_weights(tiny.runner(tmp_path / "b", options | resume).train(), unbroken)


def poison(runner, network, where):
    """At step 3, the loss or else only a gradient is not finite."""
    layer = network.head.final_layer
    if where == "loss":
        layer.register_forward_hook(lambda _, __, out: out * torch.nan if runner.iter == 3 else out)
    else:
        layer.bias.register_hook(lambda grad: grad * torch.inf if runner.iter == 3 else grad)


def tensors(node):
    if isinstance(node, dict | list | tuple):
        return [
            t for each in (node.values() if isinstance(node, dict) else node) for t in tensors(each)
        ]
    return [node] if torch.is_tensor(node) else []


@pytest.mark.parametrize("where", ["loss", "gradient"])
@pytest.mark.parametrize("interval", [1, 3])
def test_a_step_that_is_not_finite_reaches_no_teacher_or_checkpoint(
    tiny, tmp_path, where, interval
):
    runner = tiny.runner(tmp_path, {"default_hooks.checkpoint.interval": interval})
    poison(runner, runner.model.student, where)
    with pytest.raises(InputError, match=r"step 4.*Lower"):
        runner.train()
    last = saved(tmp_path)
    assert last["meta"]["iter"] == 3 and all(each.isfinite().all() for each in tensors(last))
    for name, value in runner.model.teacher.named_parameters():
        assert torch.equal(value.cpu(), last["state_dict"][f"teacher.{name}"])


@pytest.mark.parametrize("where", ["loss", "gradient"])
def test_under_the_guard_such_a_step_ends_the_run_well(tiny, tmp_path, monkeypatch, where):
    monkeypatch.setattr("mmpose_sfda.adaptation.guard.is_blind", lambda _: False)
    runner = tiny.runner(tmp_path, EACH_STEP, "default")
    poison(runner, runner.model.student, where)
    runner.train()
    assert "not finite" in (tmp_path / "guard.json").read_text()
    last = saved(tmp_path)
    assert last["meta"]["iter"] == 4 and all(each.isfinite().all() for each in tensors(last))


@pytest.mark.parametrize("where", ["loss", "gradient"])
def test_nor_does_voxelpose_save_such_a_step(tmp_path, where):
    options = {**EACH_STEP, "model.proposal_net.channels": 4, "model.pose_net.channels": 4}
    runner = runner_for("voxelpose_da/demo.py", tmp_path, options)
    poison(runner, runner.model, where)
    with pytest.raises(InputError, match=r"step 4.*Lower"):
        runner.train()
    last = saved(tmp_path)
    assert last["meta"]["iter"] == 3 and all(each.isfinite().all() for each in tensors(last))
