"""Models that need no boxes: MMPose's own configs, shrunk, with random weights."""

import json

import cv2
import numpy as np
import pytest
import torch
from mmpose.apis import inference_bottomup, init_model
from mmpose.registry import MODELS

from mmpose_sfda.adaptation.bottom_up.frames import VOTED, Frames, WholeFrameDataset
from mmpose_sfda.adaptation.bottom_up.predictor import Bodies
from mmpose_sfda.adaptation.bottom_up.votes import Viewer
from mmpose_sfda.apis import adapt, predict
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.images import write_image
from mmpose_sfda.io.source_config import read_config
from mmpose_sfda.skeletons.layout import Layout
from tests.discs import BLUE, RED, frame

STOCK = dict(
    rtmo="rtmo/coco/rtmo-s_8xb32-600e_coco-640x640.py",
    yolox="yoloxpose/coco/yoloxpose_s_8xb32-300e_coco-640.py",
    dekr="dekr/coco/dekr_hrnet-w32_8xb10-140e_coco-512x512.py",
)


def shrunk(name, folder):
    config = read_config(f"mmpose::body_2d_keypoint/{STOCK[name]}")
    model, pipeline = config.model, config.test_dataloader.dataset.pipeline
    pipeline[1].input_size = (64, 64)
    if name == "dekr":
        model.backbone = dict(type="ResNet", depth=18, num_stages=1, out_indices=[0])
        model.backbone.update(strides=[1], dilations=[1])
        model.head.update(in_channels=64, rescore_cfg=None, num_displacement_filters_per_keypoint=2)
        model.head.decoder.update(input_size=(64, 64), heatmap_size=(16, 16), decode_thr=0)
    else:
        model.test_cfg.update(score_thr=1e-6, nms_pre=8, input_size=(64, 64))
    if name == "yolox":
        model.backbone.widen_factor = model.head.head_module_cfg.widen_factor = 0.25
        model.neck.update(in_channels=[64, 128, 256], out_channels=64)
    config.dump(str(folder / "config.py"))
    network = MODELS.build(model)
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():  # so that the outputs depend on the image
        images = 255 * torch.rand(4, 3, 64, 64)
        network.train().head(
            network.extract_feat((images - 114) / 58 if name == "dekr" else images)
        )
    for key, values in network.state_dict().items():
        if key.endswith("running_var"):
            values *= 2  # or random layers, on other pictures, grow without bound
    torch.save(dict(state_dict=network.state_dict()), folder / "model.pth")
    return folder / "config.py", folder / "model.pth"


@pytest.mark.parametrize("name", STOCK)
def test_a_stock_model_predicts_as_in_mmpose_and_trains(name, tmp_path, monkeypatch):
    def labels(viewer, image):  # random weights find nothing to learn
        poses = np.dstack([np.random.default_rng(0).uniform(30, 70, (1, 17, 2)), np.ones((1, 17))])
        return Bodies(np.float32([[25, 25, 75, 75]]), np.ones(1), poses)

    model, out = shrunk(name, tmp_path), tmp_path / "run"
    cv2.imwrite(picture := tmp_path / "a.png", image := frame(((60, 70), RED)))
    monkeypatch.setattr(Viewer, "labels", labels)
    monkeypatch.setattr("mmpose_sfda.apis.bottom_up_adapting.is_blind", lambda _: False)
    monkeypatch.setattr("mmpose_sfda.apis.bottom_up_adapting._SHARES", [0.5])
    monkeypatch.setattr("mmpose_sfda.adaptation.bottom_up.checking.objection", lambda *_: None)
    summary = adapt(*model, picture, out, iters=1, min_score=0)
    assert summary["adapted"] and "with 50% of" in (out / "report.html").read_text()
    before, after = (torch.load(path)["state_dict"] for path in (model[1], out / "adapted.pth"))
    changed = {key for key in before if not torch.equal(before[key], after[key])}
    assert {"backbone", "head"} <= {key.split(".")[0] for key in changed}
    assert not any("running" in key for key in changed)

    stock = init_model(str(out / "config.py"), str(out / "adapted.pth"), device="cpu")
    theirs = inference_bottomup(stock, image)[0].pred_instances.keypoints
    ours = np.reshape(
        [r["keypoints"] for r in json.loads((out / "predictions.json").read_text())], (-1, 17, 3)
    )
    assert np.abs(ours[:, None, :, :2] - theirs).max(axis=(2, 3)).min(axis=1).max() < 0.1
    with pytest.raises(InputError, match="Leave out --boxes"):
        predict(model=out, inputs=picture, out=tmp_path / "out", boxes="follow")


def find_pair(image, _):
    """A body whose `left` is the red disc and `right` the blue, unless the picture is mirrored.

    Like a real model, it calls the one on the picture's left `left`. In small it is 6 px off.
    """
    discs = [np.argwhere(image[..., channel] > 200)[:, ::-1] for channel in (2, 0)]
    xy = np.array(sorted([each.mean(axis=0) for each in discs], key=lambda point: point[0]))
    xy[:, 1] += 6 * (image.shape[:2] == (150, 200))
    box = np.r_[xy.min(axis=0), xy.max(axis=0)] + np.ptp(xy[:, 0]) * np.array([-1, -1, 1, 1]) / 4
    return Bodies(np.float32([box]), np.float32([0.9]), np.float32([np.c_[xy, [0.9, 0.9]]]))


def test_close_views_outvote_the_whole_frames_mistake():
    image = frame(((60, 70), RED), ((100, 76), BLUE))
    found = Viewer(find_pair, [1, 0], (128, 128)).labels(image)
    np.testing.assert_allclose(found.poses[0, :, :2], [[60, 70], [100, 76]], atol=1.5)
    assert found.scores.tolist() == pytest.approx([0.9]) and (found.poses[..., 2] > 0.6).all()


def test_training_views_keep_labels_on_their_bodies_and_hide_doubtful_ones(tmp_path):
    image = frame(((60, 70), RED), ((100, 76), BLUE), ((170, 120), RED))
    write_image(Frames.picture(index := tmp_path / "frames.npz", 0), image)
    boxes = np.float32([[48, 58, 112, 88], [155, 105, 185, 135]])
    poses = np.float32([[[60, 70, 1], [100, 76, 1]], [[170, 120, 1]] * 2])
    bodies = np.zeros(2, int), boxes, np.ones(2), poses, np.array([True, False])
    Frames(np.zeros((1, 2), int), np.array([VOTED]), *bodies).write(index)
    metainfo = Layout.listed(["left_ear", "right_ear"]).metainfo()
    codec = dict(type="YOLOXPoseAnnotationProcessor")
    dataset = WholeFrameDataset(str(index), metainfo, (160, 160), codec, color=0)
    for sample in map(dataset.__getitem__, range(12)):
        seen = find_pair(sample["inputs"].permute(1, 2, 0).numpy(), 0).poses[..., :2]
        np.testing.assert_allclose(
            sample["data_samples"].gt_instance_labels.keypoints, seen, atol=1
        )
