"""MMPose's and MMDetection's own configs, with random weights."""

import json
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from mmdet.apis import inference_detector, init_detector
from mmengine.registry import DefaultScope, init_default_scope
from mmpose.apis import inference_topdown, init_model
from mmpose.registry import MODELS
from scipy.special import softmax

from mmpose_sfda.adaptation.detector import Detector, box_disagreement
from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.adaptation.voting import Voting
from mmpose_sfda.apis import adapt
from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.engine.run_config import write_config
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.images import write_image
from mmpose_sfda.io.source_config import read_config, read_source_config
from mmpose_sfda.io.weights import check_sides
from tests.tiny import LIGHT_HRNET
from tools.benchmarks import census

BODY = "mmpose::body_2d_keypoint/"
HEATMAP = f"{BODY}topdown_heatmap/coco/td-hm_"
STOCK = dict(
    resnet=f"{HEATMAP}res50_8xb64-210e_coco-256x192.py",
    hrnet=f"{HEATMAP}hrnet-w32_udp-8xb64-210e_coco-256x192.py",
    pvt=f"{HEATMAP}pvt-s_8xb64-210e_coco-256x192.py",  # LayerNorm
    rtmpose=f"{BODY}rtmpose/coco/rtmpose-t_8xb256-420e_coco-256x192.py",
    rle=f"{BODY}topdown_regression/coco/td-reg_mobilenetv2_rle-pretrained-8xb64-210e_coco-256x192.py",
    dsnt=f"{BODY}integral_regression/coco/ipr_res50_dsnt-8xb64-210e_coco-256x256.py",
)
NARROW_RESNET = {
    "backbone.base_channels": 16,
    "backbone.stem_channels": 16,
    "head.in_channels": 512,
}
# The large ones keep every kind of layer, with fewer of them or fewer channels.
LIGHTER = dict(
    resnet=NARROW_RESNET | {"head.deconv_out_channels": (32, 32, 32)},
    hrnet=LIGHT_HRNET,
    pvt={"backbone.num_layers": [1, 1, 1, 1], "head.deconv_out_channels": (32, 32, 32)},
    dsnt=NARROW_RESNET | {"head.deconv_out_channels": (32, 32, 32)},
)


def picture(seed=0):
    coarse = np.random.default_rng(seed).integers(0, 255, (15, 12, 3), np.uint8)
    return coarse.repeat(10, axis=0).repeat(10, axis=1)


def random_checkpoint(config, path, size=(128, 128)):
    """Weights whose BatchNorm statistics are real, so that outputs depend on the image."""
    model = MODELS.build(config.model)
    for layer in model.modules():
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
            layer.momentum = 1.0
    with torch.no_grad():
        model.train().extract_feat(torch.randn(2, 3, *size))
    torch.save(dict(state_dict=model.state_dict()), path)
    return path


def simcc_probabilities(axes, head):
    """From MMPose's logits, the geometric mean of each axis's mass within a sigma of its peak."""
    masses = []
    for [logits], sigma in zip(axes, head.decoder.sigma):
        near = np.abs(np.arange(logits.shape[-1]) - logits.argmax(-1)[:, None]) <= sigma
        masses.append((softmax(head.loss.beta * logits, axis=-1) * near).sum(-1))
    return np.sqrt(masses[0] * masses[1])


@pytest.mark.parametrize("name", STOCK)
def test_a_stock_model_predicts_as_in_mmpose_and_takes_real_steps(name, tmp_path, monkeypatch):
    config = read_config(source := STOCK[name])
    if name in LIGHTER:
        config.merge_from_dict({f"model.{key}": value for key, value in LIGHTER[name].items()})
        write_config(config, source := tmp_path / "light.py")
    checkpoint = random_checkpoint(config, tmp_path / "source.pth")
    box = np.array([[10.0, 20, 90, 140]], np.float32)
    theirs = init_model(config, str(checkpoint), "cpu")
    decode = theirs.head.decoder.decode = Mock(wraps=theirs.head.decoder.decode)
    [stock] = inference_topdown(theirs, picture(), box)
    model = Predictor(source, checkpoint, "fp32")
    crop = model.cropper()(dict(img=picture(), bbox=box))
    ours = model.predict(type(crop)(*(part[None] for part in crop)))
    assert config.model.test_cfg.flip_test
    xy, scores = stock.pred_instances.keypoints[0], stock.pred_instances.keypoint_scores[0]
    # MMPose places no keypoint where a heatmap has no positive peak.
    assert np.median(np.abs(ours.xy[0].numpy() - xy)[scores > 0]) < 0.3
    if name == "rtmpose":
        scores = simcc_probabilities(decode.call_args.args, config.model.head)
    np.testing.assert_allclose(ours.score[0], scores, atol=1e-3, rtol=1e-3)

    monkeypatch.setattr("mmpose_sfda.adaptation.guard.is_blind", lambda _: False)
    monkeypatch.setattr("mmpose_sfda.adaptation.guard.objection", lambda *_: None)
    monkeypatch.setattr(Voting.__init__, "__defaults__", (1, 1, *Voting.__init__.__defaults__[2:]))
    monkeypatch.setattr("mmpose_sfda.apis.training._BATCH", 2)
    write_image(tmp_path / "images/a.png", picture())
    given = source, checkpoint, tmp_path / "images", tmp_path / "out"
    adapt(*given, iters=1, cfg_options={"train_dataloader.batch_size": 2})
    before, after = (
        load_checkpoint(p)["state_dict"] for p in (checkpoint, tmp_path / "out/adapted.pth")
    )
    moved = {key.partition(".")[0] for key in before if not torch.equal(before[key], after[key])}
    assert moved == {"backbone", "head"}
    assert len(json.loads((tmp_path / "out/predictions.json").read_text())[0]["keypoints"]) == 51


@pytest.mark.parametrize(
    "config",
    [
        f"{HEATMAP}rsn18_8xb32-210e_coco-256x192.py",
        f"{BODY}topdown_heatmap/coco/cspnext-tiny_udp_8xb256-210e_aic-coco-256x192.py",
        f"{BODY}topdown_heatmap/coco/td-hm-vis_res50_8xb64-210e_coco-aic-256x192-merge.py",
        f"{BODY}topdown_heatmap/crowdpose/cspnext-m_udp_8xb64-210e_crowpose-256x192.py",
    ],
    ids=["megvii", "some of its keypoints", "visibility", "udp in the codec alone"],
)
def test_rarer_heads_pass_the_census(config):
    assert census.check(config).get("fault") is None


def test_the_census_notices_a_prediction_that_is_off(monkeypatch):
    monkeypatch.setattr("mmpose_sfda.adaptation.adapters.SimCCAdapter.unflip", lambda _, x, *__: x)
    assert "otherwise than MMPose" in census.check(STOCK["rtmpose"])["fault"]


@pytest.mark.parametrize(("subset", "count"), [("upper", 6), ("full", 8), ("lower", 4)])
def test_deepfashions_subset_gives_the_keypoints(subset, count):
    name = f"topdown_heatmap/deepfashion/td-hm_res50_8xb64-210e_deepfashion_{subset}-256x192.py"
    metainfo = read_source_config(f"mmpose::fashion_2d_keypoint/{name}").metainfo
    assert len(metainfo["keypoint_info"]) == count


def test_sides_are_compared_by_name_where_a_model_reports_some_of_its_keypoints():
    def layout(names, flips):
        return dict(dataset_name="a", keypoint_id2name=dict(enumerate(names)), flip_indices=flips)

    checkpoint = dict(meta=dict(dataset_meta=layout(["top", "left", "right"], [0, 2, 1])))
    check_sides(checkpoint, layout(["left", "right"], [1, 0]), "a.pth")
    with pytest.raises(InputError, match="pair up"):
        check_sides(checkpoint, layout(["left", "right"], [0, 1]), "a.pth")


@pytest.mark.parametrize(
    ("meta", "first"),
    [
        (dict(CLASSES=("cat", "person")), "cat"),
        (dict(dataset_meta=dict(CLASSES="horse")), "horse"),
        (dict(dataset_meta=dict(classes=["dog"]), CLASSES=["cat"]), "dog"),
        (None, "person"),
    ],
)
def test_a_released_detector_loads_with_its_classes(meta, first, tmp_path):
    name = "mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco.py"
    with DefaultScope.overwrite_default_scope("mmdet"):
        own = MODELS.build(read_config(name).model).state_dict()
    key = "bbox_head.rtm_cls.0.bias"
    copies = {f"ema_{key.replace('.', '_')}": own[key] + 1, "data_preprocessor.mean": own[key]}
    torch.save(dict(state_dict=own | copies, meta=meta), tmp_path / "a.pth")
    detector = Detector(name, tmp_path / "a.pth")
    assert detector.classes[0] == first
    assert torch.equal(detector.network.state_dict()[key], own[key])


@pytest.mark.parametrize(
    ("config", "name"),
    [
        (f"{BODY}rtmo/coco/rtmo-s_8xb32-600e_coco-640x640.py", "BottomupPoseEstimator"),
        (f"{HEATMAP}hrnet-w32_udp-regress-8xb64-210e_coco-256x192.py", "combined"),
    ],
)
def test_other_kinds_of_model_are_refused_by_name(config, name):
    with pytest.raises(InputError, match=name):
        Predictor(config, "never_read.pth")


@pytest.mark.parametrize(
    "name", ["rtmdet/rtmdet_tiny_8xb32-300e_coco.py", "faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py"]
)
def test_a_stock_detector_gives_mmdetections_boxes(name, tmp_path, monkeypatch, request):
    config = read_config(f"mmdet::{name}")
    for step in config.test_dataloader.dataset.pipeline:
        step.update({key: (160, 160) for key in ("scale", "size") if key in step})
    config.model.test_cfg.get("rcnn", config.model.test_cfg).score_thr = 0.0
    config.model.test_cfg.get("rpn", {}).update(max_per_img=20)
    config.dump(str(tmp_path / "detector.py"))
    with DefaultScope.overwrite_default_scope("mmdet"):
        checkpoint = random_checkpoint(config, tmp_path / "detector.pth")
    ours = Detector(tmp_path / "detector.py", checkpoint)(picture())
    assert DefaultScope.get_current_instance().scope_name == "mmpose"
    stock = inference_detector(init_detector(config, str(checkpoint), device="cpu"), picture())
    init_default_scope("mmpose")
    np.testing.assert_allclose(ours[:3, :4], stock.pred_instances.bboxes[:3], atol=0.5)

    request.getfixturevalue("eager_engines")
    monkeypatch.setenv("MMPOSE_SFDA_ENGINE", "fp32")
    monkeypatch.setattr("mmpose_sfda.engine.fastest._MOST_CHECKED", 1)
    detector = Detector(tmp_path / "detector.py", checkpoint)
    detector.expect(1000)
    found = [detector(picture(seed)) for seed in (3, 2, 1, 0)]
    assert detector.engine.used == {"torch fp32": 3, "OpenVINO fp32": 1}
    np.testing.assert_allclose(found[-1][:3], ours[:3], atol=0.05)


def test_boxes_disagree_by_overlap_score_and_class():
    box, faint = torch.tensor([[0, 0, 10, 10, 0.9, 0]]), torch.tensor([[0, 0, 10, 10, 0.1, 0]])
    shorter, other = box * torch.tensor([1, 1, 1, 0.8, 1, 1]), box + torch.eye(6)[5]
    found = [box_disagreement(box, each) for each in (box, shorter, faint, other, box[:0])]
    assert found == pytest.approx([0, 0.2, 0.8, 1, 1])
    assert np.isnan(box_disagreement(faint, box[:0]))
