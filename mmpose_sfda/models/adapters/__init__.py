"""One adapter per head family. Nothing else knows what a head puts out."""

from mmpose.codecs import MSRAHeatmap, UDPHeatmap
from torch import nn

from mmpose_sfda.errors import InputError
from mmpose_sfda.models.adapters.heatmap import HeatmapAdapter

__all__ = ["HeatmapAdapter", "adapter_for"]


def adapter_for(head: nn.Module) -> HeatmapAdapter:
    """The adapter for an estimator's head."""
    codec = getattr(head, "decoder", None)
    kind = getattr(codec, "heatmap_type", "gaussian")
    if isinstance(codec, MSRAHeatmap | UDPHeatmap) and kind == "gaussian":
        return HeatmapAdapter(codec)
    raise InputError(
        f"{type(head).__name__} with the codec {type(codec).__name__}"
        f"{'' if kind == 'gaussian' else f' ({kind})'} is not supported. "
        "Use a model with MSRAHeatmap or Gaussian UDPHeatmap."
    )
