"""What must stop a run before its first step."""

import json
import shutil

import pytest
import torch

from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.errors import InputError
from tests.tiny import Watch


def refused(tiny, work_dir, options, message):
    with pytest.raises(InputError, match=message):
        runner = tiny.runner(work_dir, options)
        runner.register_hook(Watch(lambda *_: pytest.fail("training started")))
        runner.train()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model.source_checkpoint": "nowhere.pth"}, r"nowhere\.pth does not exist"),
        ({"model.source_checkpoint": None}, "not set"),
        ({"model.source_checkpoint": None, "resume": True}, "not set"),
        ({"model.estimator.head.deconv_out_channels": (16, 8)}, r"iter_30\.pth does not fit.*size"),
        ({"model.estimator.backbone.depth": 34}, "does not fit.*is missing"),
        ({"model.estimator.head.out_channels": 17}, "17 keypoints, but .* has 18"),
        ({"model.estimator.head.decoder.input_size": (32, 32)}, "crops to"),
        (
            {
                "default_hooks.checkpoint.save_best": "PCK",
                "default_hooks.checkpoint.rule": "greater",
            },
            "save_best",
        ),
        (
            {"custom_hooks": [dict(type="EarlyStoppingHook", monitor="PCK", rule="greater")]},
            "labels",
        ),
        (
            {"default_hooks.mean_teacher": dict(_delete_=True, type="SyncBuffersHook")},
            "MeanTeacherHook",
        ),
        ({"default_hooks.mean_teacher.batch_norm": "eval"}, "'train' or 'frozen'"),
        ({"model.losses.mixup": dict(_delete_=True, type="KeypointMSELoss")}, "subclass of"),
        ({"train_dataloader.batch_size": 1}, "at least 2"),
        (
            {f"model.losses.{name}": None for name in ("consistency", "mixup", "self_paced")},
            "is off",
        ),
        ({"data_root": "nowhere"}, r"nowhere.unlabelled\.json does not exist"),
        ({"train_dataset.type": "CocoDataset"}, "no instance.*CocoBoxDataset"),
        ({"train_dataset.type": "CocoDataset", "data_root": "nowhere"}, "nowhere.*`data_root`"),
    ],
)
def test_a_bad_setting(tiny, tmp_path, options, message):
    refused(tiny, tmp_path, options, message)


def test_an_empty_data_set(tiny, tmp_path):
    (tmp_path / "unlabelled.json").write_text(json.dumps(dict(images=[], annotations=[])))
    refused(tiny, tmp_path, {"data_root": str(tmp_path)}, r"unlabelled\.json gives no instance")


def test_a_missing_or_broken_image(tiny, tmp_path):
    root = shutil.copytree(tiny.root / "target", tmp_path / "data")
    image = root / "images/unlabelled_00003.jpg"
    image.write_bytes(b"not an image")
    refused(tiny, tmp_path, {"data_root": str(root)}, image.name)
    image.unlink()
    refused(tiny, tmp_path, {"data_root": str(root)}, image.name)


def test_a_checkpoint_of_another_layout(tiny, tmp_path):
    contents = load_checkpoint(tiny.checkpoint)
    contents["meta"]["dataset_meta"]["flip_indices"] = list(range(18))
    torch.save(contents, tmp_path / "a.pth")
    refused(tiny, tmp_path, {"model.source_checkpoint": str(tmp_path / "a.pth")}, "pair up")


def test_a_partial_load_from(tiny, tmp_path):
    weights = load_checkpoint(tiny.checkpoint)["state_dict"]
    torch.save({k: v for k, v in weights.items() if "head" not in k}, tmp_path / "a.pth")
    refused(tiny, tmp_path, {"load_from": str(tmp_path / "a.pth")}, "does not fit")


def test_a_folder_that_holds_a_run(tiny, tmp_path):
    tiny.runner(tmp_path).train()
    before = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    refused(tiny, tmp_path, {"randomness.seed": 1}, "already holds a run")
    assert all(
        before[tmp_path / n] == (tmp_path / n).read_bytes() for n in ("iter_6.pth", "run_config.py")
    )
