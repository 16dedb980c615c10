"""Builds and feeds MMPose's top-down estimators."""

import copy
from typing import Any

import torch
from mmpose.models import TopdownPoseEstimator
from mmpose.registry import MODELS
from torch import Tensor

from mmpose_sfda.engine.precision import keep_last_layer_in_fp32
from mmpose_sfda.errors import InputError


def build_estimator(config: dict[str, Any]) -> TopdownPoseEstimator:
    """A top-down estimator, laid out for the tuned path."""
    if str(config.get("type")).rpartition(".")[2] != "TopdownPoseEstimator":
        raise InputError(f"{config.get('type')} is not supported. Use a TopdownPoseEstimator.")
    estimator = MODELS.build(copy.deepcopy(config))
    keep_last_layer_in_fp32(estimator.head)
    return estimator.to(memory_format=torch.channels_last)


def normalise(stock: Any, images: Tensor) -> Tensor:
    """BGR images from 0 to 255, as the data preprocessor `stock` would hand them on."""
    if getattr(stock, "_channel_conversion", False):
        images = images.flip(1)
    if getattr(stock, "_enable_normalize", False):
        images = torch.addcmul(-stock.mean / stock.std, images, 1 / stock.std)
    return images.contiguous(memory_format=torch.channels_last)


def output_keypoints(estimator: TopdownPoseEstimator) -> int | None:
    """How many keypoints `estimator` predicts, if its head says."""
    return getattr(estimator.head, "num_joints", getattr(estimator.head, "out_channels", None))
