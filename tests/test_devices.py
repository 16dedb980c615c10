"""Each command on a GPU, against the CPU. They skip where there is none."""

import json

import numpy as np
import pytest
import torch

from mmpose_sfda.apis import adapt, export, predict, rig_predict, rig_train
from mmpose_sfda.compat.devices import on_device
from tests.rigs import read_poses3d, stage, write_openpose
from tests.tiny import runner_for

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
GPU = "cuda:0"


def keypoints(folder):
    return np.array(
        [each["keypoints"] for each in json.loads((folder / "predictions.json").read_text())]
    )


def test_what_was_adapted_there_predicts_alike_on_the_cpu(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("mmpose_sfda.adaptation.guard.is_blind", lambda _: False)
    model = export(tiny.root / "run/run_config.py", tiny.checkpoint, tmp_path / "model")
    images, out = tiny.root / "target/val.json", tmp_path / "out"
    assert adapt(*model, images, out, iters=2, device=GPU)["steps"] == 2
    predict(out / "config.py", out / "adapted.pth", images, tmp_path / "cpu", device="cpu")
    assert np.median(np.abs(keypoints(out) - keypoints(tmp_path / "cpu"))) < 0.2


def test_a_rigs_model_gives_the_same_poses_as_on_the_cpu(tmp_path):
    scene = stage(views=3, frames=4)
    given = (
        scene.write_toml(tmp_path / "a.toml"),
        write_openpose(tmp_path / "in", scene.detections()),
    )
    rig_train(*given, tmp_path / "model", iters=2, device=GPU)
    for name, where in dict(a=GPU, b="cpu").items():
        rig_predict(*given, tmp_path / name, model=tmp_path / "model", device=where)
    np.testing.assert_allclose(*(read_poses3d(tmp_path / name)[1] for name in "ab"), atol=1)


def test_both_papers_train_there(tiny, tmp_path):
    options = {"train_cfg.max_iters": 2, "val_dataloader.dataset.length": 2}
    with on_device(GPU):
        runners = (
            tiny.runner(tmp_path / "a"),
            runner_for("voxelpose_da/demo.py", tmp_path / "b", options),
        )
        assert {next(each.train().parameters()).device for each in runners} == {torch.device(GPU)}
