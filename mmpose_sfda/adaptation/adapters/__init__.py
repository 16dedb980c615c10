"""One adapter per head family. Nothing else knows what a head puts out."""

from mmpose.codecs import (
    IntegralRegressionLabel,
    MegviiHeatmap,
    MSRAHeatmap,
    RegressionLabel,
    SimCCLabel,
    UDPHeatmap,
)
from mmpose.models import TopdownPoseEstimator
from torch import nn

from mmpose_sfda.adaptation.adapters.base import Adapter
from mmpose_sfda.adaptation.adapters.heatmap import HeatmapAdapter
from mmpose_sfda.adaptation.adapters.megvii import MegviiAdapter
from mmpose_sfda.adaptation.adapters.regression import RegressionAdapter
from mmpose_sfda.adaptation.adapters.simcc import SimCCAdapter
from mmpose_sfda.adaptation.estimators import keypoint_head, output_indices
from mmpose_sfda.errors import InputError

__all__ = [
    "Adapter",
    "HeatmapAdapter",
    "MegviiAdapter",
    "RegressionAdapter",
    "SimCCAdapter",
    "adapter_for",
]


def adapter_for(estimator: TopdownPoseEstimator) -> Adapter:
    """The adapter that turns an estimator's raw output into keypoints, and back.

    Example:
        >>> adapter = adapter_for(estimator)
        >>> keypoints = adapter.decode(adapter.gather(estimator(images, None, mode="tensor")))
    """
    head = keypoint_head(estimator)
    adapter = _for_head(head)
    adapter.has_visibility = head is not estimator.head
    adapter.channels = output_indices(estimator)
    return adapter


def _for_head(head: nn.Module) -> Adapter:
    codec = getattr(head, "decoder", None)
    kind = getattr(codec, "heatmap_type", "gaussian")
    if isinstance(codec, MSRAHeatmap | UDPHeatmap) and kind == "gaussian":
        return HeatmapAdapter(codec)
    if isinstance(codec, MegviiHeatmap):
        return MegviiAdapter(codec)
    if isinstance(codec, SimCCLabel):
        return SimCCAdapter(codec, head.get_submodule("loss_module"))
    if isinstance(codec, IntegralRegressionLabel):
        codec = codec.keypoint_codec
    if isinstance(codec, RegressionLabel):
        return RegressionAdapter(tuple(codec.input_size))
    if codec is None:
        raise InputError(f"The {type(head).__name__} has no codec. Give the head its `decoder`.")
    raise InputError(
        f"{type(head).__name__} with the codec {type(codec).__name__}"
        f"{'' if kind == 'gaussian' else f' ({kind})'} is not supported. "
        "Use a 2D model with Gaussian heatmaps, SimCC or regression."
    )
