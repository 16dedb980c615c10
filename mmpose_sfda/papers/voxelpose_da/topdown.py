"""An ordinary top-down estimator with a domain loss on its backbone."""

from typing import Any

import torch
from mmpose.models import TopdownPoseEstimator
from mmpose.registry import MODELS
from mmpose.structures import PoseDataSample
from torch import Tensor

from mmpose_sfda.engine.precision import Precision
from mmpose_sfda.errors import InputError
from mmpose_sfda.papers.voxelpose_da.domain_loss import Domain


@MODELS.register_module()
class DomainAdaptiveTopdown(TopdownPoseEstimator):
    """Trains on a `DomainPairDataset` under `collate_domains`, and predicts as its parent does.

    Args:
        domain_loss: A `DomainLoss`'s config. None trains on the source alone.
        precision: Of the backbone and the domain loss; see `Precision`.
    """

    def __init__(
        self, domain_loss: dict[str, Any] | None, precision: str = "auto", **estimator: Any
    ) -> None:
        super().__init__(**estimator)
        self.domain_loss = MODELS.build(domain_loss) if domain_loss else None
        self.precision = Precision(precision)
        self.to(memory_format=torch.channels_last)

    def loss(self, inputs: Tensor, data_samples: list[PoseDataSample]) -> dict[str, Tensor]:
        labelled = [sample for sample in data_samples if sample.get("domain") != "target"]
        sources = len(labelled)
        if self.domain_loss and sources == len(data_samples):
            raise InputError(
                "The batch has no target sample. Train on a DomainPairDataset with "
                "collate_fn=dict(type='collate_domains'), or set `model.domain_loss` to None."
            )
        with self.precision.on(inputs.device):
            features = self.backbone(inputs.contiguous(memory_format=torch.channels_last))
            necked = self.neck(features) if self.with_neck else features
        necked = tuple(level.float() for level in necked)
        losses = self.head.loss(tuple(f[:sources] for f in necked), labelled, self.train_cfg)
        if self.domain_loss:
            with self.precision.on(inputs.device):
                output = self.head(necked) if self.domain_loss.needs_output else None
                parts = (slice(sources), slice(sources, None))
                domains = (
                    Domain(features[-1][part], output[part] if torch.is_tensor(output) else None)
                    for part in parts
                )
                losses.update(self.domain_loss(*domains))
        return losses
