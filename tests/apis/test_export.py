import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from mmengine import Config
from torch.utils.data import default_collate

from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.apis import demo, export
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.images import read_image
from mmpose_sfda.io.source_config import read_config
from mmpose_sfda_cli.main import main
from tests.models.test_stock_models import STOCK as MODELS
from tests.models.test_stock_models import picture, random_checkpoint
from tests.tiny import ROOT, SMALL, python

# MMPose, in a process that never imports the package.
STOCK = """
import json, sys
from mmpose.apis import MMPoseInferencer, inference_topdown, init_model
image, box = sys.argv[1], json.loads(sys.argv[2])
[sample] = inference_topdown(init_model("config.py", "adapted.pth", device="cpu"), image, box)
inferencer = MMPoseInferencer("config.py", "adapted.pth", det_model="whole_image", device="cpu")
assert len(next(inferencer(image))["predictions"][0][0]["keypoints"]) == 18
from mmpose.datasets.datasets.utils import parse_pose_metainfo
layout = parse_pose_metainfo(inferencer.inferencer.cfg.test_dataloader.dataset.metainfo)
assert layout["flip_indices"][:8] == [1, 0, 2, 4, 3, 6, 5, 7]
assert "mmpose_sfda" not in sys.modules
print(json.dumps(sample.pred_instances.keypoints.tolist()))
"""


def test_the_export_alone_gives_the_teachers_predictions(tiny, tmp_path):
    source = shutil.copy(tiny.checkpoint, tmp_path / "source.pth")
    options = {"model.source_checkpoint": str(source), "default_hooks.mean_teacher.momentum": 0.8}
    runner = tiny.runner(tmp_path / "run", options)
    model = runner.train().eval()
    batch = next(iter(runner.test_dataloader))
    with torch.no_grad():
        student = model.student.test_step(batch)[0].pred_instances.keypoints
        teacher = model.teacher.test_step(batch)[0]
    source.unlink()
    run = tmp_path / "run"
    main(["export", f"{run}/run_config.py", f"{run}/iter_6.pth", "--out", str(tmp_path / "out")])
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    shutil.rmtree(run)

    box = json.dumps(teacher.gt_instances.bboxes.tolist())
    found = json.loads(python("-c", STOCK, teacher.img_path, box, cwd=moved).splitlines()[-1])
    np.testing.assert_allclose(found, teacher.pred_instances.keypoints, atol=0.02)
    assert np.abs(student - found).max() > 0.2
    text = (moved / "config.py").read_text()
    assert "sfda" not in text and str(tiny.root) not in text


@pytest.mark.parametrize("name", ["run", "rtmpose", "rle"])
def test_onnx_gives_our_keypoints_when_read_as_rtmlib_reads_rtmpose(name, tiny, tmp_path):
    model = given = tiny.root / "run/run_config.py", tiny.checkpoint
    if name == "run":
        model = export(*given, tmp_path / "plain")
    else:
        model = given = MODELS[name], random_checkpoint(read_config(MODELS[name]), tmp_path / "w")
    main(["export", *map(str, given), "--onnx", "--out", str(tmp_path / "out")])
    facts, own = json.loads((tmp_path / "out/model.json").read_text()), Predictor(*model)
    assert facts["keypoints"] == own.names and facts["box_padding"] == 1.25
    image = cv2.resize(picture(), facts["input_size"])
    pixels = (image - (123.675, 116.28, 103.53)) / (58.395, 57.12, 57.375)
    network = cv2.dnn.readNetFromONNX(str(tmp_path / "out/model.onnx"))
    network.setInput(pixels.transpose(2, 0, 1)[None].astype(np.float32))
    found = np.stack([each.argmax(-1) for each in network.forward(["simcc_x", "simcc_y"])], -1) / 2
    crop = own.cropper()(dict(img=image, bbox=np.array([[0.0, 0, 9, 9]])))
    crop = crop._replace(images=torch.tensor(image).permute(2, 0, 1), matrix=torch.eye(3))
    expected = own.predict(default_collate([crop]))
    inside = expected.valid.numpy()
    assert inside.sum() > 3 and np.abs(found - expected.xy.numpy())[inside].max() <= 0.5


def test_export_overwrites_nothing(tiny, tmp_path):
    (tmp_path / "config.py").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        export(tiny.root / "run/run_config.py", tiny.checkpoint, tmp_path)
    assert (tmp_path / "config.py").read_text() == "mine"


def test_the_command_reports_a_wrong_checkpoint_in_one_line(tiny, tmp_path):
    config = ROOT / "configs/demo/maps.py"
    with pytest.raises(SystemExit, match=r"^error: .*iter_30\.pth does not fit"):
        main(["export", str(config), str(tiny.checkpoint), "--out", str(tmp_path / "out")])
    assert not (tmp_path / "out").exists()


def test_the_demo_leaves_a_picture_and_a_model(tmp_path):
    result = demo(tmp_path, images=24, options={**SMALL, "train_cfg.max_iters": 3})
    assert read_image(result["picture"]).std() > 10
    assert json.loads((tmp_path / "summary.json").read_text())["after"] == result["after"]
    assert {each.name for each in (tmp_path / "model").iterdir()} == {"adapted.pth", "config.py"}


def test_help_imports_no_torch():
    code = "import sys, mmpose_sfda_cli.main as m; m.parser(); print('torch' in sys.modules)"
    assert python("-c", code, fresh=True).endswith("False\n")


def test_a_source_models_own_imports_reach_the_export(tiny, tmp_path):
    source = Config.fromfile(tiny.root / "run/run_config.py")
    source.model, source.custom_imports = source.model.estimator, dict(imports="colorsys")
    source.dump(str(tmp_path / "source.py"))
    run = Config.fromfile(ROOT / "configs/examples/coco_boxes.py")
    run.model.estimator = str(tmp_path / "source.py")
    run.dump(str(tmp_path / "run.py"))
    config, _ = export(tmp_path / "run.py", tiny.checkpoint, tmp_path / "out")
    assert Config.fromfile(config).custom_imports.imports == ["colorsys"]
