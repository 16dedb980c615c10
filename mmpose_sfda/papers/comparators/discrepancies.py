"""The comparators of Table 4 of Domain Adaptive VoxelPose, on each image's pooled features."""

from collections.abc import Sequence

import torch
from mmpose.registry import MODELS
from torch import Tensor
from torch.nn import functional as F

from mmpose_sfda.errors import InputError
from mmpose_sfda.papers.voxelpose_da.domain_loss import Domain, DomainLoss

_FIVE_WIDTHS = (0.25, 0.5, 1.0, 2.0, 4.0)


def gaussian_kernel(source: Tensor, target: Tensor, widths: Sequence[float]) -> Tensor:
    """(N + M, N + M) the mean of Gaussians whose variances are `widths` times the data's."""
    rows = torch.cat([source, target])
    squared = (rows[:, None] - rows).square().sum(dim=-1)
    typical = squared.detach().sum() / (len(rows) * (len(rows) - 1)) + 1e-12
    return torch.stack([(-squared / (typical * width)).exp() for width in widths]).mean(dim=0)


def mean_discrepancy(kernel: Tensor, sources: int) -> Tensor:
    """The squared MMD (biased estimate) between the first `sources` rows and the rest."""
    n = sources
    return kernel[:n, :n].mean() + kernel[n:, n:].mean() - 2 * kernel[:n, n:].mean()


class _Discrepancy(DomainLoss):
    min_images = 1

    def distance(self, source: list[Tensor], target: list[Tensor]) -> Tensor:
        """Between (N, C) features, which are followed by the outputs if `needs_output`."""
        raise NotImplementedError

    def measure(self, source: Domain, target: Domain) -> tuple[Tensor, dict[str, Tensor]]:
        if min(len(source.features), len(target.features)) < self.min_images:
            raise InputError(f"{type(self).__name__} needs 2 images a domain. Raise `batch_size`.")
        with torch.autocast(source.features.device.type, enabled=False):
            return self.strength() * self.distance(self._rows(source), self._rows(target)), {}

    def _rows(self, domain: Domain) -> list[Tensor]:
        rows = [domain.features.float().mean(dim=(2, 3))]
        if self.needs_output:
            if not isinstance(domain.output, Tensor) or domain.output.dim() != 4:
                raise InputError(f"{type(self).__name__} needs a head that gives heatmaps.")
            rows.append(F.adaptive_avg_pool2d(domain.output.float(), 4).flatten(1))
        return rows


@MODELS.register_module()
class DDCLoss(_Discrepancy):
    """Deep Domain Confusion (Tzeng et al., 2014): the squared distance between the means."""

    def distance(self, source: list[Tensor], target: list[Tensor]) -> Tensor:
        return (source[0].mean(dim=0) - target[0].mean(dim=0)).square().sum()


@MODELS.register_module()
class MMDLoss(_Discrepancy):
    """The maximum mean discrepancy under one Gaussian kernel."""

    widths: Sequence[float] = (1.0,)

    def distance(self, source: list[Tensor], target: list[Tensor]) -> Tensor:
        return mean_discrepancy(gaussian_kernel(source[0], target[0], self.widths), len(source[0]))


@MODELS.register_module()
class DANLoss(MMDLoss):
    """Deep Adaptation Networks (Long et al., 2015): MMD under five kernels."""

    widths = _FIVE_WIDTHS


@MODELS.register_module()
class JANLoss(_Discrepancy):
    """Joint Adaptation Networks (Long et al., 2017): MMD of features and heatmaps together."""

    needs_output = True

    def distance(self, source: list[Tensor], target: list[Tensor]) -> Tensor:
        features = gaussian_kernel(source[0], target[0], _FIVE_WIDTHS)
        outputs = gaussian_kernel(source[1], target[1], (1.0,))
        return mean_discrepancy(features * outputs, len(source[0]))


@MODELS.register_module()
class DeepCORALLoss(_Discrepancy):
    """Deep CORAL (Sun and Saenko, 2016): the distance between the covariances."""

    min_images = 2

    def distance(self, source: list[Tensor], target: list[Tensor]) -> Tensor:
        return (source[0].T.cov() - target[0].T.cov()).square().mean() / 4


@MODELS.register_module()
class RSDLoss(_Discrepancy):
    """Representation Subspace Distance (Chen et al., 2021), with its penalty on mismatched bases.

    The subspaces have as many dimensions as the smaller domain has images.
    """

    def __init__(self, weight: float = 0.1, ramp: bool = True, mismatch: float = 0.1) -> None:
        super().__init__(weight, ramp)
        self.mismatch = mismatch

    def distance(self, source: list[Tensor], target: list[Tensor]) -> Tensor:
        rank = min(len(source[0]), len(target[0]))
        # The SVD has no gradient where images repeat, as in a still scene; a trace of noise helps.
        rows = (each[0].double() for each in (source, target))
        first, second = (
            torch.linalg.svd(x + 1e-6 * torch.randn_like(x), full_matrices=False).Vh[:rank]
            for x in rows
        )
        left, cosines, right = torch.linalg.svd(first @ second.T)
        sines = (1 - cosines.square()).clamp(min=1e-12).sqrt()
        return (sines.sum() + self.mismatch * (left.abs() - right.T.abs()).norm()).float()
