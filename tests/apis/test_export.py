import json
import shutil

import numpy as np
import pytest
import torch
from mmengine import Config

from mmpose_sfda.apis import demo, export
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.images import read_image
from mmpose_sfda_cli.main import main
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
    assert python("-c", code).endswith("False\n")


def test_a_source_models_own_imports_reach_the_export(tiny, tmp_path):
    source = Config.fromfile(tiny.root / "run/run_config.py")
    source.model, source.custom_imports = source.model.estimator, dict(imports="colorsys")
    source.dump(str(tmp_path / "source.py"))
    run = Config.fromfile(ROOT / "configs/examples/coco_boxes.py")
    run.model.estimator = str(tmp_path / "source.py")
    run.dump(str(tmp_path / "run.py"))
    config, _ = export(tmp_path / "run.py", tiny.checkpoint, tmp_path / "out")
    assert Config.fromfile(config).custom_imports.imports == ["colorsys"]
