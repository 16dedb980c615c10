"""One adapter per head family. Nothing else knows what a head puts out."""

from mmpose.codecs import (
    IntegralRegressionLabel,
    MSRAHeatmap,
    RegressionLabel,
    SimCCLabel,
    UDPHeatmap,
)
from mmpose.models import TopdownPoseEstimator

from mmpose_sfda.adaptation.adapters.base import Adapter
from mmpose_sfda.adaptation.adapters.heatmap import HeatmapAdapter
from mmpose_sfda.adaptation.adapters.regression import RegressionAdapter
from mmpose_sfda.adaptation.adapters.simcc import SimCCAdapter
from mmpose_sfda.errors import InputError

__all__ = ["Adapter", "HeatmapAdapter", "RegressionAdapter", "SimCCAdapter", "adapter_for"]


def adapter_for(estimator: TopdownPoseEstimator) -> Adapter:
    """The adapter for an estimator's head."""
    head = estimator.head
    codec = getattr(head, "decoder", None)
    kind = getattr(codec, "heatmap_type", "gaussian")
    if hasattr(head, "pose_head"):
        codec = None  # VisPredictHead wraps another head, and adds an output that nothing labels
    if isinstance(codec, MSRAHeatmap | UDPHeatmap) and kind == "gaussian":
        return HeatmapAdapter(codec)
    if isinstance(codec, SimCCLabel):
        return SimCCAdapter(codec, head.get_submodule("loss_module"))
    if isinstance(codec, IntegralRegressionLabel):
        codec = codec.keypoint_codec
    if isinstance(codec, RegressionLabel):
        return RegressionAdapter(tuple(codec.input_size))
    named = f" with the codec {type(codec).__name__}" if codec else ""
    raise InputError(
        f"{type(head).__name__}{named}{'' if kind == 'gaussian' else f' ({kind})'} is not "
        "supported. Use a 2D model with Gaussian heatmaps, SimCC or regression."
    )
