"""The three terms of MAPS's objective (Eq. 10), scaled as in the authors' code."""

import torch
from mmpose.registry import MODELS
from torch import Tensor
from torch.utils.data import DataLoader

from mmpose_sfda.adaptation.adapters import Adapter
from mmpose_sfda.adaptation.losses.base import Loss, Step
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.views import Keypoints
from mmpose_sfda.papers.maps.selection import SelfPacedRounds


@MODELS.register_module()
class ConsistencyLoss(Loss):
    """Eq. 4: the student's view must show what the teacher is confident of in another view.

    Args:
        weight: 0 switches the loss off.
        quantile: This share of the batch's keypoints, the least confident, does not count.
        threshold: If given, keypoints count from this confidence on, and `quantile` is unused.
    """

    def __init__(
        self, weight: float = 1.0, quantile: float = 0.5, threshold: float | None = None
    ) -> None:
        super().__init__(weight)
        self.quantile, self.threshold = quantile, threshold
        if not 0 <= self.quantile < 1:
            raise InputError(f"`quantile` must be at least 0 and under 1, not {self.quantile}.")

    def confident(self, score: Tensor) -> Tensor:
        """The indicator of Eq. 4."""
        if self.threshold is not None:
            return score >= self.threshold
        dropped = int(self.quantile * score.numel())
        if dropped == 0:
            return torch.ones_like(score, dtype=torch.bool)
        return score > score.flatten().sort().values[dropped - 1]

    def error(self, adapter: Adapter, output: Tensor, labels: Keypoints) -> Tensor:
        """The mean error of `output` against the confident `labels`, which are in its view."""
        labels = labels._replace(valid=labels.valid & self.confident(labels.score))
        return adapter.error(output, labels).mean()

    def forward(self, step: Step) -> Tensor:
        labels = step.student_view.to_view(step.pseudo_labels)
        return self.error(step.model.adapter, step.student_output, labels)


@MODELS.register_module()
class SelfMixupLoss(Loss):
    """Eq. 5: the output for a mix of two images must be the mix of their outputs.

    Args:
        weight: Beta_m of Eq. 10; 0 switches the loss off.
        alpha: The ratio, one for the batch, is drawn from Beta(alpha, alpha).
    """

    def __init__(self, weight: float = 1.0, alpha: float = 0.75) -> None:
        super().__init__(weight)
        self.alpha = alpha

    def check(self, loader: DataLoader) -> None:
        if loader.batch_size == 1:
            raise InputError("SelfMixupLoss mixes two samples. Use a `batch_size` of at least 2.")

    def draw(self, batch_size: int) -> tuple[float, int]:
        """The ratio, and how far along the shuffled batch each sample's partner stands."""
        ratio = torch.distributions.Beta(self.alpha, self.alpha).sample()
        return float(ratio), int(torch.randint(1, max(2, batch_size), ()))

    def forward(self, step: Step) -> Tensor:
        images, output = step.student_view.images, step.student_output.detach()
        ratio, offset = self.draw(len(images))
        mixed = step.student(torch.lerp(images.roll(offset, 0), images, ratio))
        error = step.model.adapter.mixup_error(mixed, output, output.roll(offset, 0), ratio)
        return 0.5 * error.mean()


@MODELS.register_module()
class SelfPacedLoss(Loss):
    """The last term of Eq. 12: the easy samples must keep the labels of this round.

    Args:
        weight: Beta_s of Eq. 10; 0 switches the loss, and with it the selection, off.
        threshold: The confidence that a label needs.
    """

    def __init__(self, weight: float = 1.0, threshold: float = 0.0) -> None:
        super().__init__(weight)
        self.threshold = threshold

    def rounds(self, loader: DataLoader) -> SelfPacedRounds:
        return SelfPacedRounds(loader.sampler)

    def forward(self, step: Step) -> Tensor:
        labels = step.easy["keypoints"]
        labels = labels._replace(valid=labels.valid & (labels.score >= self.threshold))
        return step.supervised_loss(step.easy["view"], labels)
