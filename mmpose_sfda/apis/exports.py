"""A run's teacher as a plain MMPose checkpoint and config, or as ONNX."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config
from mmengine.registry import DefaultScope
from mmpose.datasets.datasets.utils import parse_pose_metainfo
from mmpose.registry import MODELS

from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.apis.isolation import isolated
from mmpose_sfda.apis.onnx_export import write_onnx
from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.compat.devices import on_device
from mmpose_sfda.engine.run_config import resolve, write_config
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import atomic
from mmpose_sfda.io.results import check_unused, new_folder
from mmpose_sfda.io.source_config import custom_imports, dataset_metainfo, innermost, read_config
from mmpose_sfda.io.weights import (
    estimator_weights,
    load_strictly,
    save_checkpoint,
    without_domain_loss,
)

_METRIC = dict(type="PCKAccuracy", thr=0.0625)
_CROPS = ("CropDataset", "UnlabelledDataset", "StoredCropDataset")


def without_pretrained(node: Any) -> Any:
    """A model's config, less the starting weights that it would look for."""
    if isinstance(node, dict):
        return {k: without_pretrained(v) for k, v in node.items() if k != "init_cfg"}
    return node


def plain_meta(metainfo: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint's `dataset_meta`, in lists, because stock torch 2.6+ refuses numpy arrays."""
    return {
        key: value.tolist() if isinstance(value, np.ndarray) else value
        for key, value in parse_pose_metainfo(metainfo).items()
        if key != "stats_info"
    }


def _plain_config(run: Config, name: str | Path) -> Config:
    values = run.to_dict()
    model = values["model"]
    if model["type"] == "DomainAdaptiveTopdown":
        own = ("domain_loss", "precision")
        estimator = {k: v for k, v in model.items() if k not in own} | dict(
            type="TopdownPoseEstimator"
        )
        loader = values.get("test_dataloader")
    else:
        estimator, loader = model.get("estimator"), values.get("train_dataloader")
        if loader and loader["dataset"]["type"] not in _CROPS:  # its pipeline is a random one
            loader = values.get("test_dataloader")
    if not estimator or not loader:
        raise InputError(
            f"{name} is not the config of a top-down run. Name the run_config.py in its folder."
        )
    testing: Any = estimator.get("test_cfg") or {}
    if "output_keypoint_indices" in testing:
        testing["flip_test"] = False  # the layout lacks the other channels' twins
    dataset = innermost(loader["dataset"])
    dataset_type = run.get("dataset_type", "CocoDataset")
    config = dict(
        default_scope="mmpose",
        dataset_type=dataset_type,
        data_mode="topdown",
        model=without_pretrained(estimator),
        test_dataloader=dict(
            batch_size=32,
            sampler=dict(type="DefaultSampler", shuffle=False, round_up=False),
            dataset=dict(
                type=dataset_type,
                metainfo=dataset_metainfo(dataset),
                pipeline=dataset["pipeline"],
                test_mode=True,
            ),
        ),
        test_evaluator=dict(_METRIC),
        test_cfg=dict(),
        default_hooks=dict(
            visualization=dict(type="PoseVisualizationHook", enable=False),
            badcase=dict(
                type="BadCaseAnalysisHook",
                enable=False,
                metric_type="accuracy",
                metric=dict(_METRIC),
                badcase_thr=0.5,
            ),
        ),
        visualizer=dict(
            type="PoseLocalVisualizer",
            vis_backends=[dict(type="LocalVisBackend")],
            name="visualizer",
        ),
    )
    if others := [
        name
        for name in values.get("estimator_imports", custom_imports(values))
        if name.partition(".")[0] != "mmpose_sfda"
    ]:
        config["custom_imports"] = dict(imports=others)
    return Config(config)


def _as_onnx(config: str | Path, checkpoint: str | Path, out: str | Path) -> tuple[Path, Path]:
    check_unused(out)
    model = read_config(config).get("model") or {}
    with tempfile.TemporaryDirectory() as scratch, on_device("cpu"):
        if "estimator" in model or "domain_loss" in model:
            config, checkpoint = export(config, checkpoint, scratch)
        return write_onnx(Predictor(config, checkpoint, "fp32"), out)


@isolated()
def export(
    run_config: str | Path, checkpoint: str | Path, out: str | Path, *, onnx: bool = False
) -> tuple[Path, Path]:
    """Write a run's teacher into the new folder `out`, as files that need nothing of this package.

    Args:
        run_config: `run_config.py` in the run's folder or, with `onnx`, any model's config.
        onnx: Write a model that rtmlib loads, in place of a plain MMPose one.

    Returns:
        The paths of `config.py` and `adapted.pth`, or of `model.json` and `model.onnx`.

    Example:
        >>> _, path = export("adapted/config.py", "adapted/adapted.pth", "deployed", onnx=True)
        >>> keypoints, scores = rtmlib.RTMPose(str(path), (192, 256))(image, boxes)
    """
    if onnx:
        return _as_onnx(run_config, checkpoint, out)
    config = _plain_config(resolve(read_config(run_config)), run_config)
    with DefaultScope.overwrite_default_scope("mmpose"):
        estimator = MODELS.build(config.model.to_dict())
    weights = without_domain_loss(estimator_weights(load_checkpoint(checkpoint)))
    load_strictly(estimator, weights, checkpoint)
    dataset_meta = plain_meta(config.test_dataloader.dataset.metainfo.to_dict())
    folder = new_folder(out)
    contents = dict(meta=dict(dataset_meta=dataset_meta), state_dict=estimator.state_dict())
    with atomic(folder / "config.py") as scratch:  # so that a failure leaves neither file
        write_config(config, scratch)
        save_checkpoint(contents, folder / "adapted.pth")
    return folder / "config.py", folder / "adapted.pth"
