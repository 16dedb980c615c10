"""Check every 2D top-down config of the installed MMPose, with random weights.

Each must predict as MMPose does, and take an adaptation step. Configs with the same model,
keypoints and test pipeline are computed once. Once a backbone has passed in one config, further
ones get a small backbone with the same output shapes, unless --whole is given. Results go to a
file, from which a second call resumes. The ViTPose configs need mmpretrain.

    python tools/benchmarks/census.py --out work_dirs/census.json
"""

import argparse
import ast
import contextlib
import copy
import functools
import gc
import hashlib
import math
import pprint
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import cv2
import numpy as np
import torch
from mmengine import Config
from mmengine.logging import MMLogger
from mmengine.registry import init_default_scope
from mmpose.apis import inference_topdown, init_model
from mmpose.codecs import MegviiHeatmap, UDPHeatmap
from mmpose.codecs.utils import get_heatmap_maximum
from mmpose.datasets.datasets.utils import parse_pose_metainfo
from mmpose.registry import DATASETS, MODELS
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.data import default_collate

from mmpose_sfda.adaptation.adapters import HeatmapAdapter, SimCCAdapter
from mmpose_sfda.adaptation.estimators import keypoint_head
from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.apis.isolation import isolated
from mmpose_sfda.apis.scripts import as_command
from mmpose_sfda.compat.devices import on_device
from mmpose_sfda.compat.shipped import MMPOSE_FILES
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import read_json, write_json
from mmpose_sfda.io.source_config import read_config, read_source_config

BOXES = np.array([[40.0, 30, 200, 290], [20, 60, 230, 250]], np.float32)
PIXELS, SCORES = 0.1, 0.002  # how near to MMPose's the keypoints and their scores must be


class Entry(NamedTuple):
    """One config of the census."""

    name: str
    size: tuple[int, int]  # of the input
    backbone: str  # as Python text
    key: str  # a hash of all that decides its result


def top_down_configs(parts: list[str]) -> Iterator[Entry]:
    """MMPose's configs of 2D top-down models whose names hold one of `parts`."""
    root = MMPOSE_FILES / "configs"
    for path in sorted(root.glob("*_2d_keypoint/**/*.py")):
        name = f"mmpose::{path.relative_to(root)}"
        # The base files of a config with `read_base` are not in MMPose's wheel.
        if not any(part in name for part in parts) or "read_base" in path.read_text():
            continue
        if read_config(name).get("model", {}).get("type") != "TopdownPoseEstimator":
            continue
        model, metainfo, pipeline, *_ = read_source_config(name)
        model["backbone"].pop("init_cfg", None)
        twins = [(each["name"], each.get("swap")) for each in metainfo["keypoint_info"].values()]
        [size] = (tuple(step["input_size"]) for step in pipeline if "input_size" in step)
        key = hashlib.sha256(pprint.pformat([model, twins, pipeline]).encode()).hexdigest()[:16]
        yield Entry(name, size, pprint.pformat(model["backbone"]), key)


@functools.cache
def feature_shapes(backbone: str, size: tuple[int, int]) -> Any:
    """The nested "CxHxW" of what a backbone gives for an input of `size`."""
    with torch.no_grad():
        network = MODELS.build(ast.literal_eval(backbone))
        network.eval()
        features = network(torch.zeros(1, 3, size[1], size[0]))
    return tree_map(lambda each: "x".join(map(str, each.shape[1:])), features)


@MODELS.register_module()
class SmallBackbone(nn.Module):
    """Gives feature maps of the nested `shapes`, each "CxHxW", by one layer on the pooled image."""

    def __init__(self, shapes: Any) -> None:
        super().__init__()
        self.shapes, self.layers = shapes, nn.ModuleDict()
        for shape in tree_leaves(shapes):
            channels, *size = map(int, shape.split("x"))
            self.layers[shape] = nn.Sequential(
                nn.AdaptiveAvgPool2d((size[0], size[1])), nn.Conv2d(3, channels, 3, padding=1)
            )

    def forward(self, images: torch.Tensor) -> Any:
        return tree_map(lambda shape: self.layers[shape](images), self.shapes)


def with_small_backbone(name: str, shapes: Any, folder: str) -> str:
    """The path of a new config in `folder` that is `name`, but for its backbone."""
    backbone = dict(_delete_=True, type="SmallBackbone", shapes=shapes)
    path = Path(folder, "config.py")
    path.write_text(f"_base_ = {read_config(name).filename!r}\nmodel = dict({backbone=})\n")
    return str(path)


def picture() -> np.ndarray:
    """Coloured blotches, so that no two places look alike."""
    coarse = np.random.default_rng(0).integers(0, 255, (20, 16, 3), np.uint8)
    return cv2.resize(coarse, (256, 320), interpolation=cv2.INTER_CUBIC)


def stock_model(config: Config) -> Any:
    """MMPose's own model, with random weights under which its output depends on the image."""
    torch.manual_seed(0)
    is_subset = "output_keypoint_indices" in config.model.get("test_cfg", {})
    dataset = config.test_dataloader.dataset
    with contextlib.chdir(MMPOSE_FILES):  # where the configs' keypoint layouts are
        if "metainfo" in dataset:
            layout = parse_pose_metainfo(dataset.metainfo)
        else:  # before `init_model`, since DeepFashion's class has no layout until then
            layout = DATASETS.build(dict(dataset, lazy_init=True)).metainfo
        model = init_model(copy.deepcopy(config), device="cpu")  # with the training set's layout
    if not is_subset:
        model.dataset_meta = layout
    with torch.no_grad():
        for layer in model.modules():
            if isinstance(layer, nn.Conv2d):
                layer.weight *= math.sqrt(6)  # He's scale, or a network with no norm would fade
            if isinstance(layer, nn.modules.batchnorm._BatchNorm):
                layer.momentum = 1.0
                layer.bias.add_(1)  # with most units active, rounding errors grow less with depth
        crops = torch.tensor(cv2.resize(picture(), (128, 256))).view(2, 128, 128, 3)
        model.train()
        model.extract_feat((crops.permute(0, 3, 1, 2) - 128.0).contiguous() / 58)
        for name, variance in model.named_buffers():
            if name.endswith("running_var"):  # that of two pooled images is tiny, and amplifies
                variance.clamp_(min=0.5)
    return model.eval()


def decodes_soundly(heatmaps: np.ndarray, codec: Any) -> np.ndarray:
    """(K,) whether MMPose's codec finds the peak of each heatmap, which on noise it may not.

    It places no peak under 0. A codec that blurs divides by the blurred peak, whatever its sign.
    And DARK's step can go anywhere, while ours goes two cells at most.
    """
    peaks, heights = get_heatmap_maximum(heatmaps)
    if isinstance(codec, MegviiHeatmap):
        kernel, border = (codec.kernel_size,) * 2, cv2.BORDER_CONSTANT
        blurred = [cv2.GaussianBlur(each, kernel, 0, borderType=border) for each in heatmaps]
        return np.max(blurred, axis=(1, 2)) > 0
    cells = codec.decode(heatmaps)[0][0] / codec.input_size
    cells *= np.array(codec.heatmap_size) - isinstance(codec, UDPHeatmap)
    return (heights > 0) & (np.abs(cells - peaks).max(axis=-1) < 2)


def compare(model: Predictor, stock: Any) -> dict[str, float]:
    """Stop unless `model` gives the keypoints and scores of MMPose's `inference_topdown`."""
    stock.test_cfg["output_heatmaps"] = isinstance(model.adapter, HeatmapAdapter)
    [sample] = inference_topdown(stock, picture(), BOXES[:1])
    xy, scores = sample.pred_instances.keypoints[0], sample.pred_instances.keypoint_scores[0]
    ours = model.predict(default_collate([model.cropper()(dict(img=picture(), bbox=BOXES[:1]))]))
    sound = np.ones(len(xy), bool)
    if isinstance(model.adapter, HeatmapAdapter):
        sound = decodes_soundly(sample.pred_fields.heatmaps.numpy(), keypoint_head(stock).decoder)
    errors = np.linalg.norm(ours.xy[0].numpy() - xy, axis=-1)[sound]
    gaps = (np.abs(ours.score[0].numpy() - scores) / np.maximum(1, np.abs(scores)))[sound]
    found: dict[str, float] = dict(compared=len(errors), near=int((errors < PIXELS).sum()))
    # SimCC's score is our own: a probability, where MMPose gives a logit.
    found["scores"] = 0 if isinstance(model.adapter, SimCCAdapter) else float(gaps.max(initial=0))
    # A random output can have two peaks so alike that rounding chooses between them.
    if not (found["near"] >= max(1, 0.9 * len(errors)) and found["scores"] < SCORES):
        raise AssertionError(f"it predicts otherwise than MMPose: {found}")
    return found


def take_step(name: str, weights: dict[str, Any], crops: Any) -> None:
    """Stop unless a step of `TeacherStudent` gives the backbone and the head a finite gradient."""
    losses = dict(consistency=dict(type="ConsistencyLoss", quantile=0.0))
    model = MODELS.build(dict(type="TeacherStudent", estimator=name, losses=losses))
    model.load_state_dict(weights)
    model.parse_losses(model.train().loss(view=crops))[0].backward()
    for part in ("backbone", "head"):
        gradients = [each.grad for each in getattr(model.student, part).parameters()]
        norm = nn.utils.get_total_norm([each for each in gradients if each is not None], math.inf)
        if gradients and not 0 < norm < math.inf:  # CPM's head has no weights
            raise AssertionError(f"the gradient of its {part} has the size {norm}")
    torch.optim.SGD(model.student.parameters(), lr=1e-6).step()


def check(name: str) -> dict[str, Any]:
    """One config's figures, or its `fault`."""
    start = time.process_time()
    try:
        stock = stock_model(read_config(name))
        weights = stock.state_dict()
        contents = dict(state_dict=weights, meta=dict(dataset_meta=stock.dataset_meta))
        with (  # these two save most of the time that is not spent in the networks
            mock.patch("mmpose_sfda.adaptation.predictor.load_checkpoint", lambda _: contents),
            mock.patch("torch.nn.init.kaiming_uniform_", lambda tensor, *_, **__: tensor),
        ):
            model = Predictor(name, "random weights", "fp32")
            result: dict[str, Any] = compare(model, stock)
            crops = [model.cropper()(dict(img=picture(), bbox=box[None])) for box in BOXES]
            del model
            take_step(name, dict(weights), default_collate(crops))
    except Exception as error:
        refused = isinstance(error, InputError)
        result = dict(fault=f"{'refused' if refused else type(error).__name__}: {error}")
    return dict(result, seconds=round(time.process_time() - start, 1))


def main() -> None:
    """Check the configs that have not passed yet, and print the count."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("work_dirs/census.json"))
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the configs' names")
    parser.add_argument("--whole", action="store_true", help="never use a small backbone")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    MMLogger.get_instance("census", log_level="ERROR")
    results = read_json(options.out) if options.out.exists() else {}
    results = {key: result for key, result in results.items() if "fault" not in result}
    entries = sorted(top_down_configs(options.only), key=lambda entry: math.prod(entry.size))
    init_default_scope("mmpose")
    counts: Counter[str] = Counter()
    proven = {each.backbone for each in entries if results.get(each.key, {}).get("whole")}
    gc.disable()
    for name, size, backbone, key in entries:
        whole = options.whole or backbone not in proven
        if key not in results or whole > results[key]["whole"]:
            with tempfile.TemporaryDirectory() as folder:
                shapes = None if whole else feature_shapes(backbone, size)
                result = check(name if whole else with_small_backbone(name, shapes, folder))
            results[key] = dict(result, config=name, whole=whole)
            write_json(options.out, results)
            gc.collect()  # the models hold cycles, and gigabytes
        fault = results[key].get("fault")
        outcome = "whole" if results[key]["whole"] else "with a small backbone"
        proven.update([] if fault else [backbone])
        counts["faults" if fault else outcome] += 1
        print(f"{name.rpartition('/')[2]}: {fault or f'passed {outcome}'}", flush=True)
    print(
        f"{len(entries) - counts['faults']} of {len(entries)} configs predict as MMPose does and "
        f"take a step, of which {counts['whole']} ran with their own backbone."
    )


if __name__ == "__main__":
    with as_command(), isolated(), on_device("cpu"):
        main()
