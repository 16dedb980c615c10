"""The configs of Domain Adaptive VoxelPose, on rendered scenes in the native layouts."""

import json
import shutil

import pytest
import torch
from mmengine.structures import InstanceData
from mmpose.apis import init_model

from mmpose_sfda.apis import browse, export
from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.io.images import read_image
from mmpose_sfda.skeletons.animals import ANIMAL18
from mmpose_sfda.skeletons.humans import SHELF14
from tests.tiny import ROOT, Watch, cfg_options, python, runner_for, same_weights, two_ranks

CONFIGS = ROOT / "configs/voxelpose_da"
NARROW = {
    "model.backbone.depth": 18,
    "model.backbone.stem_channels": 16,
    "model.backbone.base_channels": 16,
    "model.head.in_channels": 128,
    "model.head.deconv_out_channels": (8, 8, 8),
    "log_level": "ERROR",
}
DEMO = {
    "train_cfg.max_iters": 4,
    "model.proposal_net.channels": 4,
    "model.pose_net.channels": 4,
    "val_dataloader.dataset.length": 2,
    "log_level": "ERROR",
}


def small(root, name="panoptic_campus"):
    options = {
        **NARROW,
        "data_root": str(root),
        "model.pose2d_checkpoint": None,
        "model.proposal_net.channels": 4,
        "model.proposal_net.threshold": -9,
        "model.pose_net.channels": 4,
        "model.pose_net.bins": 8,
        "train_cfg.epochs": 2,
        "train_dataloader.dataset.source.sequences": ["160906_band1"],
        **{f"{stage}_dataloader.num_workers": 0 for stage in ("train", "val", "test")},
    }
    datasets = [
        "train_dataloader.dataset.source",
        "val_dataloader.dataset",
        "test_dataloader.dataset",
    ]
    if "baseline" not in name:
        datasets.append("train_dataloader.dataset.target")
    if name.rpartition("_")[2] in ("campus", "shelf", "a", "b", "c"):
        options["model.domain_loss.in_channels"] = 128
    for number, dataset in enumerate(datasets):
        options[f"{dataset}.input_size"] = (96, 96) if number else (128, 64)
        options[f"{dataset}.room.bins"] = (8, 8, 4)
        if number:
            options[f"{dataset}.test_frames"] = [(2, 3)]
    return options


@pytest.mark.parametrize("name", ["panoptic_campus", "panoptic_shelf"])
def test_train_and_test_through_the_scripts(name, layouts, tmp_path):
    options = ["--work-dir", tmp_path, *cfg_options(small(layouts.root))]
    python("tools/train.py", CONFIGS / f"{name}.py", *options)
    flags = ["--out", tmp_path / "out.json", "--show-dir", tmp_path / "shown"]
    python("tools/test.py", CONFIGS / f"{name}.py", tmp_path / "iter_2.pth", *flags, *options)
    metrics = json.loads((tmp_path / "out.json").read_text())
    assert metrics["people_per_frame"] == 10
    [log] = tmp_path.glob("*/vis_data/scalars.json")  # its last line is the final validation
    validated = json.loads(log.read_text().splitlines()[-1])
    assert {key: validated[key] for key in metrics} == pytest.approx(metrics, nan_ok=True)
    assert [read_image(path).std() > 10 for path in (tmp_path / "shown").iterdir()] == [True] * 2


def test_the_metric_scores_each_bone_group_of_the_test_set(layouts, tmp_path, monkeypatch):
    runner = runner_for(CONFIGS / "panoptic_shelf.py", tmp_path, small(layouts.root))

    def all_but_the_wrists(frames):
        poses = frames["poses"].clone()
        poses[:, :, SHELF14.indices(("left_wrist", "right_wrist")), 2] += 600
        people = [each[each.isfinite().all(dim=(1, 2))] for each in poses]
        return [InstanceData(keypoints=each, scores=torch.ones(len(each))) for each in people]

    monkeypatch.setattr(runner.model, "layout", SHELF14)
    monkeypatch.setattr(runner.model, "people", all_but_the_wrists)
    metrics = runner.test()
    assert [metrics[key] for key in ("Lower arms", "Upper arms", "PCP3D")] == [0, 100, 80]


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("variants/campus_*.py")), ids=lambda p: p.stem)
def test_each_variant_trains(path, layouts, tmp_path):
    runner = runner_for(path, tmp_path, small(layouts.root, path.stem))
    runner.train()
    assert ("train/loss_domain" in runner.message_hub.log_scalars) == ("baseline" not in path.stem)
    assert runner.optim_wrapper.ratio == (0.7 if path.stem == "campus_c" else 1)
    twin = path.with_name(path.name.replace("campus", "shelf")).read_text()
    assert twin == path.read_text().replace("campus", "shelf")


def test_the_source_is_tested_with_panoptics_metrics(layouts, tmp_path):
    options = {k: v for k, v in small(layouts.root, "baseline").items() if "test_frames" not in k}
    options["test_dataloader.dataset.sequences"] = ["160906_band4"]
    assert {"AP25", "recall150", "MPJPE"} <= runner_for(
        CONFIGS / "panoptic.py", tmp_path, options
    ).test().keys()


def test_target_labels_are_never_read_in_training(layouts, tmp_path):
    broken = shutil.copytree(
        layouts.root, tmp_path / "data", ignore=shutil.ignore_patterns("Shelf")
    )
    (broken / "CampusSeq1/actorsGT.mat").write_bytes(b"opening this would fail")
    no_validation = dict.fromkeys(["val_cfg", "val_dataloader", "val_evaluator"])

    def train(root, **changes):
        options = {k: v for k, v in small(root).items() if not (changes and k.startswith("val_"))}
        return runner_for(
            CONFIGS / "panoptic_campus.py", tmp_path / f"run_{root.name}", options | changes
        ).train()

    assert same_weights(train(broken, **no_validation), train(layouts.root))


def test_a_resume_gives_the_same_weights(tmp_path):
    options = {**DEMO, "default_hooks.checkpoint.interval": 2}
    unbroken = runner_for(CONFIGS / "demo.py", tmp_path / "a", options).train()
    options |= {"resume": True, "load_from": str(tmp_path / "a/iter_2.pth")}
    assert same_weights(runner_for(CONFIGS / "demo.py", tmp_path / "b", options).train(), unbroken)


RANKS = f"""
import sys, torch
from tests.tiny import runner_for
for score in ("total", "domain"):
    options = {DEMO} | {{"launcher": "pytorch", "optim_wrapper.score": score}}
    options |= {{"optim_wrapper.accumulative_counts": 2}}
    runner = runner_for("voxelpose_da/demo.py", f"{{sys.argv[1]}}/{{score}}", options)
    weights = dict(runner.train().module.named_parameters())
    torch.save(weights, f"{{sys.argv[1]}}/{{score}}{{runner.rank}}.pth")
"""


def test_two_ranks_keep_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    two_ranks(RANKS, tmp_path, tmp_path)
    found = [load_checkpoint(tmp_path / f"{s}{r}.pth") for s in ("total", "domain") for r in (0, 1)]
    assert same_weights(*found[:2]) and same_weights(*found[2:]) and not same_weights(*found[1:3])


def test_real_detections_run_with_no_backbone(real_data, tmp_path):
    options = {
        "data_root": str(real_data / "formats/mmpose"),
        "test_dataloader.dataset.test_frames": [(0, 2)],
        "test_dataloader.num_workers": 0,
        "model.proposal_net": dict(channels=4, max_people=2, threshold=-9),
        "model.pose_net": dict(channels=4, bins=8),
        "log_level": "ERROR",
    }
    runner = runner_for(CONFIGS / "shelf_detections.py", tmp_path, options)
    assert runner.test()["people_per_frame"] == 2


def test_a_model_with_no_backbone_learns_from_projected_labels(tmp_path):
    options = {**DEMO, "train_cfg.max_iters": 30, "train_dataloader.dataset.target": None}
    options |= dict.fromkeys(["model.backbone", "model.head", "model.domain_loss", "val_cfg"])
    options = {k: v for k, v in options.items() if not k.startswith("val_dataloader")}
    runner = runner_for(
        CONFIGS / "demo.py", tmp_path, options | dict(val_dataloader=None, val_evaluator=None)
    )
    runner.train()
    losses = runner.message_hub.get_scalar("train/loss_root").data[0]
    assert losses[-10:].mean() < 0.8 * losses[:10].mean()


def test_browse_draws_both_domains(layouts, tmp_path):
    files = browse(CONFIGS / "panoptic_campus.py", tmp_path / "a", 1, options=small(layouts.root))
    assert [path.stem for path in files] == ["source", "target", "test"]


def test_the_top_down_example_trains_in_mmposes_own_loop(tiny, tmp_path):
    def folder(prefix, name, ann_file):
        values = dict(
            data_root=str(tiny.root / name), ann_file=ann_file, data_prefix=dict(img="images")
        )
        values["metainfo"] = dict(ANIMAL18.metainfo(), _delete_=True)
        return {f"{prefix}.{key}": value for key, value in values.items()}

    options = {
        **NARROW,
        **folder("train_dataloader.dataset.source", "source", "val.json"),
        **folder("train_dataloader.dataset.target", "target", "val.json"),
        **dict.fromkeys(["val_cfg", "val_dataloader", "val_evaluator"]),
        "test_dataloader.dataset.metainfo": ANIMAL18.metainfo(),
        "model.backbone.init_cfg": None,
        "model.head.out_channels": 18,
        "model.domain_loss.in_channels": 128,
        "train_cfg.max_epochs": 1,
        "train_dataloader.batch_size": 5,
        "train_dataloader.num_workers": 1,
    }
    runner = runner_for("examples/adversarial_topdown.py", tmp_path, options)
    labelled = []
    runner.register_hook(
        Watch(lambda _, b: labelled.append(["gt_instances" in s for s in b["data_samples"]]))
    )
    model = runner.train()
    assert labelled == [[True] * 5 + [False] * 5] * 2
    assert runner.message_hub.get_scalar("train/loss_domain").current() > 0
    files = export(tmp_path / "adversarial_topdown.py", tmp_path / "epoch_1.pth", tmp_path / "out")
    plain = init_model(*map(str, files), device="cpu")
    assert torch.equal(plain.head.final_layer.weight, model.head.final_layer.weight.cpu())
