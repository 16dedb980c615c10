"""Our parts in MMPose's own configs: its loops, its loader, its pipeline and its scripts."""

import copy
import json

import numpy as np
import pytest
import torch
from mmengine import Config
from mmpose.registry import MODELS

from mmpose_sfda.apis import export
from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.compat.shipped import MMPOSE_FILES
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.images import write_image
from mmpose_sfda.io.weights import estimator_weights
from tests.tiny import (
    LIGHT_HRNET,
    ROOT,
    Watch,
    cfg_options,
    progress_of,
    python,
    runner_for,
    same_weights,
)

RESNET = "topdown_heatmap/coco/td-hm_res50_8xb64-210e_coco-256x192.py"
HRNET = "topdown_heatmap/coco/td-hm_hrnet-w32_8xb64-210e_coco-256x192.py"
RTMPOSE = "rtmpose/coco/rtmpose-t_8xb256-420e_coco-256x192.py"
SMALL = {
    "model.estimator.backbone.depth": 18,
    "model.estimator.backbone.base_channels": 16,
    "model.estimator.backbone.stem_channels": 16,
    "model.estimator.head.in_channels": 128,
    "model.estimator.head.deconv_out_channels": (16, 16, 16),
}
SMALL_HRNET = {f"model.estimator.{key}": value for key, value in LIGHT_HRNET.items()}
BY_ITERATION = dict(_delete_=True, by_epoch=False, max_iters=3, val_interval=100)


def write_people(folder, seed=0, labelled=True):
    """Four images of noise, with COCO's 17 keypoints anywhere."""
    folder.mkdir()
    pixels, points = np.random.default_rng(0), np.random.default_rng(seed)
    images, annotations = [], []
    for n in range(1, 5):
        write_image(folder / f"{n}.png", pixels.integers(0, 256, (80, 60, 3), np.uint8))
        images.append(dict(id=n, file_name=f"{n}.png", width=60, height=80))
        keypoints = np.c_[points.uniform(5, 55, (17, 2)), np.full(17, 2)].ravel().tolist()
        box = dict(id=n, image_id=n, category_id=1, bbox=[5, 5, 50, 70], area=3500)
        annotations.append(box | (dict(keypoints=keypoints, num_keypoints=17) if labelled else {}))
    contents = dict(images=images, annotations=annotations, categories=[dict(id=1, name="person")])
    (folder / "a.json").write_text(json.dumps(contents))
    return folder


def configured(folder, base=RESNET, options=(), data=None):
    """The example on another base, with the paths and sizes of a test, as a file."""
    folder.mkdir(exist_ok=True)
    text = (ROOT / "configs/examples/stock_maps.py").read_text().replace(RESNET, base)
    (folder / "example.py").write_text(text)
    config, data = Config.fromfile(folder / "example.py"), data or write_people(folder / "data")
    for stage in ("train", "val", "test"):
        dataset = dict(
            data_root=str(data), ann_file="a.json", data_prefix=dict(img=""), bbox_file=None
        )
        loader = dict(batch_size=2, num_workers=0, persistent_workers=False, dataset=dataset)
        config.merge_from_dict({f"{stage}_dataloader": loader})
    # Albumentations is not among MMPose's requirements.
    steps = config.train_dataloader.dataset.pipeline
    steps[:] = [step for step in steps if step.type != "Albumentation"]
    config.val_evaluator.ann_file = config.test_evaluator.ann_file = str(data / "a.json")
    config.merge_from_dict({"train_cfg.max_epochs": 1, "randomness.seed": 0, "log_level": "ERROR"})
    config.merge_from_dict(
        {RESNET: SMALL, HRNET: SMALL_HRNET}.get(base, {})
        | dict(load_from=str(folder / "source.pth"))
    )
    config.merge_from_dict(copy.deepcopy(dict(options)))
    torch.manual_seed(0)
    torch.save(MODELS.build(config.model.estimator).state_dict(), folder / "source.pth")
    config.dump(folder / "config.py")
    return folder / "config.py"


def trained(folder, *arguments, **options):
    runner = runner_for(configured(folder, *arguments, **options), folder / "run", {})
    runner.train()
    return runner


@pytest.mark.parametrize("base", [RESNET, HRNET, RTMPOSE], ids=["ResNet", "HRNet", "RTMPose"])
def test_a_stock_config_trains_under_the_losses_of_maps(tmp_path, base):
    sampler = {
        "train_dataloader.sampler.type": "SelfPacedSampler",
        "train_dataloader.sampler.rounds": 1,
    }
    runner = trained(tmp_path, base, sampler | {"default_hooks.checkpoint.save_optimizer": False})
    source = load_checkpoint(tmp_path / "source.pth")
    teacher = estimator_weights(load_checkpoint(tmp_path / "run/epoch_1.pth"))
    assert runner.iter == 2 and len(progress_of(runner).rounds) == 1
    assert teacher.keys() == source.keys() and not same_weights(teacher, source)
    assert max(float((teacher[key] - source[key]).abs().max()) for key in source) < 1e-3
    assert runner.message_hub.get_scalar("val/coco/AP") and not list(tmp_path.rglob("best_*"))


def test_mmposes_scripts_train_and_score_the_run_and_its_export(tmp_path):
    config, tools = configured(tmp_path), MMPOSE_FILES / "tools"
    python(tools / "train.py", config, "--work-dir", tmp_path / "run", "--no-validate")
    checkpoint, work = tmp_path / "run/epoch_1.pth", ["--work-dir", tmp_path / "test"]
    metric = {
        "test_evaluator.type": "PCKAccuracy",
        "test_evaluator.thr": 0.5,
        "test_evaluator._delete_": True,
    }
    python(
        tools / "test.py",
        config,
        checkpoint,
        *work,
        "--out",
        tmp_path / "a.json",
        *cfg_options(metric),
    )
    data = {"ann_file": tmp_path / "data/a.json", "data_prefix.img": tmp_path / "data"}
    options = {f"test_dataloader.dataset.{key}": value for key, value in data.items()}
    shown = ["--show-dir", tmp_path / "shown", "--out", tmp_path / "b.json"]
    exported = export(config, checkpoint, tmp_path / "plain")
    python(
        tools / "test.py",
        *exported,
        *work,
        *shown,
        *cfg_options(options | {"test_evaluator.thr": 0.5}),
    )
    first, second = (json.loads((tmp_path / f"{name}.json").read_text())["PCK"] for name in "ab")
    assert first == second > 0 and len(list((tmp_path / "shown").iterdir())) == 4


def test_labels_do_not_reach_the_training_even_through_workers(tmp_path):
    options = {
        "train_cfg": BY_ITERATION,
        "train_dataloader.num_workers": 1,
        "train_dataloader.persistent_workers": True,
    }
    options |= {"train_dataloader.sampler.type": "InfiniteSampler", "model.losses.c": None}
    coco = dict(from_file="configs/_base_/datasets/coco.py")
    boxes = {
        "train_dataloader.dataset.type": "CocoBoxDataset",
        "train_dataloader.dataset.metainfo": coco,
    }
    boxes |= dict.fromkeys(["val_cfg", "val_dataloader", "val_evaluator"])
    first = trained(tmp_path / "a", options=options)
    bare = write_people(tmp_path / "bare", labelled=False)
    assert same_weights(
        first.model, trained(tmp_path / "b", options=options | boxes, data=bare).model
    )


def test_the_default_recipes_loss_trains_there_too(tmp_path):
    voting = dict(type="ConsensusLoss", voting=dict(turns=1, views=1))
    runner = runner_for(
        configured(tmp_path, options={"model.losses": dict(_delete_=True, a=voting)}),
        tmp_path / "run",
        {},
    )
    drawn = []
    runner.register_hook(Watch(lambda _, batch: drawn.extend(batch["target"]["index"].tolist())))
    runner.train()
    assert (
        sorted(drawn) == [0, 1, 2, 3]
        and runner.message_hub.get_scalar("train/loss_a").current() > 0
    )


def test_a_resume_keeps_the_rounds_labels(tmp_path):
    options = {"train_cfg.max_epochs": 2, "default_hooks.checkpoint.interval": 1}
    options |= {
        "train_dataloader.sampler.type": "SelfPacedSampler",
        "train_dataloader.sampler.rounds": 1,
    }
    first = trained(tmp_path, options=options)
    again = runner_for(
        tmp_path / "config.py",
        tmp_path / "again",
        dict(resume=True, load_from=str(tmp_path / "run/epoch_1.pth")),
    )
    again.train()
    assert again.iter == 4
    assert torch.equal(progress_of(first).selection.labels, progress_of(again).selection.labels)


@pytest.mark.parametrize(
    ("hooks", "cure"),
    [
        ([], "Add `custom_hooks"),
        (["MeanTeacherHook", "GuardHook"], "configs/_base_/recipes"),
        (["MeanTeacherHook", "EMAHook"], "Remove the EMAHook"),
        (["StatisticsHook"], "with a MeanTeacherHook"),
    ],
)
def test_what_cannot_work_is_refused_with_the_cure(tmp_path, hooks, cure):
    with pytest.raises(InputError, match=cure):
        trained(tmp_path, options=dict(custom_hooks=[dict(type=name) for name in hooks]))
