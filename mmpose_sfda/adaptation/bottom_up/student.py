"""A bottom-up estimator as it learns from pseudo labels."""

from typing import Any, Self

from mmpose.models import BottomupPoseEstimator
from mmpose.registry import MODELS
from torch.nn.modules.batchnorm import _BatchNorm

from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.io.weights import estimator_weights, load_strictly


@MODELS.register_module()
class BottomUpStudent(BottomupPoseEstimator):
    """Starts from `source_checkpoint`, and keeps its BatchNorm statistics, as batches are small.

    It learns by its head's own loss. The other arguments are those of MMPose's estimator.
    """

    def __init__(self, source_checkpoint: str, **estimator: Any) -> None:
        super().__init__(**estimator)
        self.source_checkpoint = source_checkpoint

    def init_weights(self) -> None:
        weights = estimator_weights(load_checkpoint(self.source_checkpoint))
        load_strictly(self, weights, self.source_checkpoint)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self.modules():
            if isinstance(layer, _BatchNorm):
                layer.eval()
        return self
