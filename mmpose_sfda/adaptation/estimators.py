"""Builds and feeds MMPose's top-down estimators."""

import copy
from typing import Any

import torch
from mmpose.models import TopdownPoseEstimator
from mmpose.registry import MODELS
from torch import Tensor, nn

from mmpose_sfda.engine.precision import keep_last_layer_in_fp32
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.config_errors import explaining_config_errors


def build_estimator(config: dict[str, Any], origin: object = "the config") -> TopdownPoseEstimator:
    """A top-down estimator in channels-last layout, whose last layer always runs in fp32.

    Args:
        config: The `model` of an MMPose config.
        origin: Where that comes from, for messages.

    Example:
        >>> estimator = build_estimator(read_config("my_config.py").model, "my_config.py")
    """
    kind = getattr(config.get("type"), "__name__", str(config.get("type")))
    if kind.rpartition(".")[2] != "TopdownPoseEstimator":
        raise InputError(
            f"The model of {origin} is a {kind}, which is not supported. "
            "Use a TopdownPoseEstimator."
        )
    if not config.get("head"):
        raise InputError(f"The model of {origin} has no `head`. Name a whole pose model.")
    with explaining_config_errors(origin):
        estimator = MODELS.build(copy.deepcopy(config))
    head = keypoint_head(estimator)
    if head is not estimator.head:
        estimator.head.vis_head.requires_grad_(False)  # no loss of ours reaches it
    # CPM's head has no layer: its backbone gives the heatmaps.
    keep_last_layer_in_fp32(head if list(head.parameters()) else estimator.backbone)
    return estimator.to(memory_format=torch.channels_last)


def normalise(stock: Any, images: Tensor) -> Tensor:
    """BGR images from 0 to 255, as the data preprocessor `stock` would hand them on."""
    if getattr(stock, "_channel_conversion", False):
        images = images.flip(1)
    if getattr(stock, "_enable_normalize", False):
        images = torch.addcmul(-stock.mean / stock.std, images, 1 / stock.std)
    return images.contiguous(memory_format=torch.channels_last)


def keypoint_head(estimator: TopdownPoseEstimator) -> nn.Module:
    """The head that places keypoints. A `VisPredictHead` wraps it."""
    return getattr(estimator.head, "pose_head", estimator.head)


def output_indices(estimator: TopdownPoseEstimator) -> list[int] | None:
    """Which of its head's keypoints `estimator` reports, if it was trained on more."""
    indices = estimator.test_cfg.get("output_keypoint_indices")
    return None if indices is None else list(indices)


def output_keypoints(estimator: TopdownPoseEstimator) -> int | None:
    """How many keypoints `estimator` predicts, if its head says."""
    if indices := output_indices(estimator):
        return len(indices)
    head = keypoint_head(estimator)
    return getattr(head, "num_joints", getattr(head, "out_channels", None))
