"""Whole runs of the Runner."""

import json
import shutil

import numpy as np
import pytest
import torch

from mmpose_sfda.compat.checkpoints import load_checkpoint
from tests.tiny import Watch, progress_of, runner_for, same_weights


def test_both_networks_start_as_the_source(tiny, tmp_path):
    source = load_checkpoint(tiny.checkpoint)["state_dict"]
    equal = []
    runner = tiny.runner(tmp_path)
    networks = runner.model.teacher, runner.model.student
    runner.register_hook(
        Watch(lambda *_: equal.append([same_weights(n, source) for n in networks]))
    )
    runner.train()
    assert equal[:2] == [[True, True], [False, False]]
    assert runner.optim_wrapper.optimizer.defaults["fused"]


def test_the_teacher_follows_the_student_and_the_rate_halves(tiny, tmp_path):
    runner = tiny.runner(tmp_path, {"default_hooks.mean_teacher.momentum": 0.75})
    seen = []

    def look(runner, batch):
        layers = runner.model.teacher.backbone.conv1, runner.model.student.backbone.conv1
        seen.append(
            [*(each.weight.detach().clone() for each in layers), runner.optim_wrapper.get_lr()]
        )

    runner.register_hook(Watch(look))
    runner.train()
    torch.testing.assert_close(seen[3][0], 0.75 * seen[2][0] + 0.25 * seen[3][1], atol=1e-7, rtol=0)
    rates = [each[2]["lr"][0] for each in seen]
    assert [rate / rates[0] for rate in rates] == [1, 1, 0.5, 0.5, 0.5, 0.5]


@pytest.mark.parametrize("policy", ["train", "frozen"])
def test_the_batch_norm_policy(tiny, tmp_path, policy):
    source = load_checkpoint(tiny.checkpoint)["state_dict"]
    model = tiny.runner(tmp_path, {"default_hooks.mean_teacher.batch_norm": policy}).train()
    for network in (model.teacher, model.student):
        weights = network.state_dict()
        kept = [torch.equal(weights[key], source[key]) for key in source if "running" in key]
        assert set(kept) == {policy == "frozen"}
        assert not torch.equal(weights["backbone.bn1.weight"], source["backbone.bn1.weight"])


def test_each_round_changes_what_is_trained_on(tiny, tmp_path):
    options = {
        "train_cfg.max_iters": 12,
        "train_dataloader.num_workers": 2,
        "train_dataloader.persistent_workers": True,
        "train_dataloader.sampler.shares": (0.1, 0.4, 0.8),
    }
    runner = tiny.runner(tmp_path, options)
    drawn, selections = [set(), set(), set()], {}

    def look(runner, batch):
        selection = selections[runner.iter // 4] = progress_of(runner).selection
        index = batch["easy"]["index"]
        drawn[runner.iter // 4].update(index.tolist())
        assert torch.equal(batch["easy"]["keypoints"].xy, selection.labels[index, :, :2])
        crops = runner.train_dataloader.dataset
        assert torch.equal(batch["easy"]["view"].images[0], crops[int(index[0])]["view"].images)

    runner.register_hook(Watch(look))
    runner.train()
    for number, size in enumerate([2, 8, 16]):
        easiest = set(selections[number].difficulty.argsort()[:size].tolist())
        assert drawn[number] <= easiest and len(drawn[number]) > size / 2
    assert not torch.equal(selections[0].labels, selections[1].labels)
    assert not torch.equal(selections[1].labels, selections[2].labels)


@pytest.mark.parametrize("off", ["consistency", "mixup", "self_paced"])
@pytest.mark.parametrize("how", [("", None), (".weight", 0)])
def test_each_loss_can_be_switched_off(tiny, tmp_path, off, how):
    runner = tiny.runner(
        tmp_path, {f"model.losses.{off}{how[0]}": how[1], "train_cfg.max_iters": 1}
    )
    runner.train()
    logged = {
        key.removeprefix("train/loss_") for key in runner.message_hub.log_scalars if "loss_" in key
    }
    assert logged == {"consistency", "mixup", "self_paced"} - {off}
    assert (progress_of(runner).selection is None) == (off == "self_paced")


def with_validation(tiny):
    config = tiny.runner(tiny.root / "unused").cfg
    return {
        "val_dataloader": config.test_dataloader.to_dict(),
        "val_evaluator": dict(type="GroupPCK"),
        "val_cfg": dict(type="ReportValLoop"),
        "train_cfg.val_interval": 2,
    }


def test_target_labels_only_report(tiny, tmp_path):
    def adapt(root):
        options = {
            **with_validation(tiny),
            "data_root": str(root),
            "train_dataset.type": "CocoDataset",
            "train_dataset.ann_file": "val.json",
        }
        runner = tiny.runner(tmp_path / f"run_{root.name}", options)
        runner.train()
        scalar = runner.message_hub.get_scalar
        return runner.model, [scalar(f"val/{n}/PCK").current() for n in ("teacher", "student")]

    scrambled = shutil.copytree(tiny.root / "target", tmp_path / "scrambled")
    coco = json.loads((scrambled / "val.json").read_text())
    rng = np.random.default_rng(0)
    for annotation in coco["annotations"]:
        points = np.c_[rng.uniform(500, 900, (18, 2)), rng.integers(0, 3, 18)]
        annotation["keypoints"] = points.ravel().tolist()
    (scrambled / "val.json").write_text(json.dumps(coco))
    (model, pck), (other, other_pck) = adapt(tiny.root / "target"), adapt(scrambled)
    assert same_weights(model, other)
    assert min(pck) > 0 and other_pck == [0, 0]


def test_validation_tells_teacher_from_student(tiny, tmp_path):
    runner = tiny.runner(tmp_path, with_validation(tiny))
    runner.load_checkpoint(str(tiny.checkpoint))
    runner.model.student.head.final_layer.bias.data.fill_(-10)  # it finds nothing
    metrics = runner.val()
    assert metrics["student/PCK"] == 0 < metrics["teacher/PCK"] == runner.test()["PCK"]


def test_a_resume_in_mid_round_gives_the_same_weights(tiny, tmp_path):
    options = {
        "train_cfg.max_iters": 9,
        "default_hooks.checkpoint.interval": 4,
        "default_hooks.checkpoint.max_keep_ckpts": -1,
    }
    unbroken = tiny.runner(tmp_path / "a", options).train()
    resume = {"resume": True, "load_from": str(tmp_path / "a/iter_4.pth")}
    runner = tiny.runner(tmp_path / "b", {**options, **resume, "model.source_checkpoint": "gone"})
    steps = []
    runner.register_hook(Watch(lambda runner, _: steps.append(runner.iter)))
    assert same_weights(runner.train(), unbroken)
    assert steps == [4, 5, 6, 7, 8]


def test_a_moved_folder_resumes(tiny, tmp_path):
    tiny.runner(tmp_path / "a").train()
    (tmp_path / "a").rename(tmp_path / "b")
    runner = tiny.runner(tmp_path / "b", {"resume": True, "train_cfg.max_iters": 8})
    steps = []
    runner.register_hook(Watch(lambda runner, _: steps.append(runner.iter)))
    runner.train()
    assert steps == [6, 7]


def test_the_run_config_repeats_a_run_given_in_minutes(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("mmpose_sfda.engine.budget._OVERHEAD", 20)  # so that few steps fit
    first = tiny.runner(tmp_path / "a", {"train_cfg.minutes": 0.5, "randomness.seed": None})
    first.train()
    again = runner_for(tmp_path / "a/run_config.py", tmp_path / "b", {})
    assert again.cfg.train_cfg.minutes is None
    assert same_weights(again.train(), first.model)
    other_seed = runner_for(tmp_path / "a/run_config.py", tmp_path / "c", {"randomness.seed": 1})
    assert not same_weights(other_seed.train(), first.model)
