"""Check every 2D top-down config of the installed MMPose, with random weights.

Each must predict as MMPose does, and take an adaptation step. Configs with the same model,
keypoints and test pipeline are computed once. Results go to a file, from which a second call
resumes. The ViTPose configs need mmpretrain.

    python tools/benchmarks/census.py --out work_dirs/census.json
"""

import argparse
import contextlib
import copy
import gc
import hashlib
import math
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import cv2
import numpy as np
import torch
from mmengine import Config
from mmengine.logging import MMLogger
from mmpose.apis import inference_topdown, init_model
from mmpose.codecs import UDPHeatmap
from mmpose.codecs.utils import get_heatmap_maximum
from mmpose.datasets.datasets.utils import parse_pose_metainfo
from mmpose.registry import DATASETS, MODELS
from torch import nn
from torch.utils.data import default_collate

from mmpose_sfda.adaptation.adapters import RegressionAdapter, SimCCAdapter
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


def top_down_configs() -> Iterator[str]:
    """The `mmpose::` names of the configs of 2D top-down models."""
    root = MMPOSE_FILES / "configs"
    for path in sorted(root.glob("*_2d_keypoint/**/*.py")):
        if "read_base" in path.read_text():  # its base files are not in MMPose's wheel
            continue
        name = f"mmpose::{path.relative_to(root)}"
        if read_config(name).get("model", {}).get("type") == "TopdownPoseEstimator":
            yield name


def fingerprint(name: str) -> str:
    """Equal for configs that differ only in their training, data and starting weights."""
    source = read_source_config(name)
    source.estimator["backbone"].pop("init_cfg", None)
    twins = [(each["name"], each.get("swap")) for each in source.metainfo["keypoint_info"].values()]
    return hashlib.sha256(repr([source.estimator, twins, source.pipeline]).encode()).hexdigest()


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
        model = init_model(copy.deepcopy(config), device="cpu")  # with the training set's layout
        if "metainfo" in dataset:
            model.dataset_meta = parse_pose_metainfo(dataset.metainfo)
        elif not is_subset:
            model.dataset_meta = DATASETS.build(dict(dataset, lazy_init=True)).metainfo
    with torch.no_grad():
        for layer in model.modules():
            if isinstance(layer, nn.Conv2d):
                layer.weight *= math.sqrt(6)  # He's scale, or a network with no norm would fade
            if isinstance(layer, nn.modules.batchnorm._BatchNorm):
                layer.momentum = 1.0
                layer.bias += 1  # with most units active, rounding errors grow less with depth
        crops = torch.tensor(cv2.resize(picture(), (96, 256))).view(2, 128, 96, 3)
        model.train()
        model.extract_feat((crops.permute(0, 3, 1, 2) - 128.0).contiguous() / 58)
    return model.eval()


def steps_are_short(heatmaps: np.ndarray, head: Any) -> np.ndarray:
    """(K,) whether DARK moves a peak by under two cells, the most that ours does."""
    size = np.array(heatmaps.shape[:0:-1])
    cells = head.decoder.decode(heatmaps)[0][0] / head.decoder.input_size
    cells *= size - isinstance(head.decoder, UDPHeatmap)
    return np.abs(cells - get_heatmap_maximum(heatmaps)[0]).max(axis=-1) < 2


def compare(model: Predictor, stock: Any) -> dict[str, float]:
    """Stop unless `model` gives the keypoints and scores of MMPose's `inference_topdown`."""
    stock.test_cfg["output_heatmaps"] = getattr(model.adapter, "subpixel", False)
    [sample] = inference_topdown(stock, picture(), BOXES[:1])
    theirs = sample.pred_instances
    ours = model.predict(default_collate([model.cropper()(dict(img=picture(), bbox=BOXES[:1]))]))
    scores = theirs.keypoint_scores[0]
    is_simcc = isinstance(model.adapter, SimCCAdapter)  # its score is ours: a probability
    is_regression = isinstance(model.adapter, RegressionAdapter)
    placed = (scores > model.adapter.score_offset) | is_regression  # MMPose places no others
    if getattr(model.adapter, "subpixel", False):
        placed &= steps_are_short(sample.pred_fields.heatmaps.numpy(), stock.head)
    errors = np.linalg.norm(ours.xy[0].numpy() - theirs.keypoints[0], axis=-1)[placed]
    gap = np.abs(ours.score[0].numpy() - scores).max() / max(1, np.abs(scores).max())
    found: dict[str, float] = dict(compared=len(errors), near=int((errors < PIXELS).sum()))
    found["scores"] = 0.0 if is_simcc else float(gap)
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
    return dict(result, config=name, seconds=round(time.process_time() - start, 1))


def main() -> None:
    """Check the configs that have not passed yet, and print the count."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("work_dirs/census.json"))
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the configs' names")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    MMLogger.get_instance("census", log_level="ERROR")
    results = read_json(options.out) if options.out.exists() else {}
    results = {key: result for key, result in results.items() if "fault" not in result}
    names = [name for name in top_down_configs() if any(part in name for part in options.only)]
    counts: Counter[str] = Counter()
    gc.disable()
    for name in names:
        if (key := fingerprint(name)) not in results:
            results[key] = check(name)
            write_json(options.out, results)
            gc.collect()  # the models hold cycles, and gigabytes
        fault = results[key].get("fault")
        counts["faults" if fault else "passed"] += 1
        print(f"{name.rpartition('/')[2]}: {fault or 'passed'}", flush=True)
    print(f"{counts['passed']} of {len(names)} configs predict as MMPose does, and take a step.")


if __name__ == "__main__":
    with as_command(), isolated(), on_device("cpu"):
        main()
