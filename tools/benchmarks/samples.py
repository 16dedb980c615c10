"""Rendered inputs and random weights for the timings. Nothing was tuned on them."""

import sys
from pathlib import Path

import numpy as np
import torch
from mmengine.registry import init_default_scope
from mmpose.registry import MODELS

from mmpose_sfda.io.images import read_image
from mmpose_sfda.io.source_config import read_source_config
from mmpose_sfda.io.videos import video_writer
from mmpose_sfda.skeletons.humans import COCO17
from mmpose_sfda.synthetic.bodies import AGILE_HUMAN
from mmpose_sfda.synthetic.coco import write_coco
from mmpose_sfda.synthetic.render import FIELD

from runs import ROOT

_BODY = "mmpose::body_2d_keypoint/"
MODELS_2D = {
    "heatmap": f"{_BODY}topdown_heatmap/coco/td-hm_res50_8xb64-210e_coco-256x192.py",
    "SimCC": f"{_BODY}rtmpose/coco/rtmpose-m_8xb256-420e_coco-256x192.py",
    "regression": f"{_BODY}topdown_regression/coco/td-reg_res50_rle-8xb64-210e_coco-256x192.py",
    "small": f"{_BODY}rtmpose/coco/rtmpose-t_8xb256-420e_coco-256x192.py",
}
IMAGES, FRAMES = 30, 300  # at the smaller size


def write_weights(folder: Path) -> None:
    """For each of the 2D models. Their BatchNorm statistics are real, so outputs stay finite."""
    init_default_scope("mmpose")
    for name, config in MODELS_2D.items():
        model = MODELS.build(read_source_config(config).estimator).train()
        for layer in model.modules():
            layer.momentum = 1.0
        with torch.no_grad():
            model.extract_feat(torch.randn(4, 3, 256, 192))
        torch.save(dict(state_dict=model.state_dict()), folder / f"{name}.pth")


def write_inputs(folder: Path, scale: int) -> None:
    """Images with labels, a video of them, a rig's detections, and the papers' data sets."""
    sys.path.append(str(ROOT))
    from tests import layouts, rigs

    rng = np.random.default_rng(1)
    write_coco(
        folder / "val.json", AGILE_HUMAN, COCO17, FIELD, IMAGES * scale, rng, size=(640, 480)
    )
    with video_writer(folder / "clip.mp4", 25) as write:
        for path in sorted((folder / "images").iterdir()):
            write(read_image(path))
    stage = rigs.stage(views=5, frames=FRAMES * scale, people=4)
    stage.write_toml(folder / "rig.toml")
    rigs.write_openpose(folder / "openpose", stage.detections())
    layouts.write_all(folder / "data", 20 * scale)
