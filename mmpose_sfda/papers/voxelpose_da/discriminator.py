"""The dropout ensemble of domain discriminators (Eq. 3 and 4 of Domain Adaptive VoxelPose)."""

import torch
from mmpose.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from mmpose_sfda.errors import InputError
from mmpose_sfda.papers.voxelpose_da.domain_loss import Domain, DomainLoss


def scale_gradient(values: Tensor, factor: Tensor | float) -> Tensor:
    """`values` unchanged, with their gradient times `factor`: -1 is a gradient reversal."""
    return values.detach() + factor * (values - values.detach())


def domain_cross_entropy(source: Tensor, target: Tensor) -> Tensor:
    """Eq. 3: (K,) for the (K, N) logits of K discriminators. The domains count equally."""
    return (F.softplus(source).mean(dim=1) + F.softplus(-target).mean(dim=1)) / 2


@MODELS.register_module()
class DropoutDomainDiscriminator(DomainLoss):
    """K small networks that name the domain of each position of a feature map.

    All of them learn at every step. Only those that are kept send their reversed gradient on
    to the backbone, so DDP never meets an unused parameter.

    Args:
        in_channels: Of the backbone's last feature map.
        num_discriminators: K.
        dropout: d, the chance that one is dropped in a step. If all are, one is kept.
    """

    def __init__(
        self,
        in_channels: int,
        num_discriminators: int = 5,
        dropout: float = 0.5,
        hidden_channels: int = 256,
        weight: float = 0.1,
        ramp: bool = True,
    ) -> None:
        super().__init__(weight, ramp)
        if num_discriminators < 1 or not 0 <= dropout <= 1:
            raise InputError(
                f"`num_discriminators` must be at least 1 and `dropout` from 0 to 1, "
                f"not {num_discriminators} and {dropout}."
            )
        self.in_channels, self.dropout = in_channels, dropout
        self.members = nn.ModuleList(
            nn.Sequential(
                nn.Linear(in_channels, hidden_channels),
                nn.LeakyReLU(0.2),
                nn.Linear(hidden_channels, 1),
            )
            for _ in range(num_discriminators)
        )

    def draw_kept(self, device: torch.device) -> Tensor:
        """(K,) the deltas of Eq. 4."""
        luck = torch.rand(len(self.members), device=device)
        return (luck >= self.dropout) | (luck == luck.max())

    def logits(self, features: Tensor, factors: Tensor) -> Tensor:
        """(K, N * H * W). The k-th member's gradient reaches `features` times `factors[k]`."""
        if features.shape[1] != self.in_channels:
            raise InputError(
                f"The backbone gives {features.shape[1]} channels. Set the discriminator's "
                f"`in_channels` to that, not {self.in_channels}."
            )
        rows = features.movedim(1, -1).flatten(0, -2)
        outputs = [net(scale_gradient(rows, factor)) for net, factor in zip(self.members, factors)]
        return torch.stack(outputs)[..., 0].float()

    def measure(self, source: Domain, target: Domain) -> tuple[Tensor, dict[str, Tensor]]:
        """Eq. 4."""
        factors = -self.strength() * self.draw_kept(source.features.device)
        on_source, on_target = (self.logits(d.features, factors) for d in (source, target))
        right = ((on_source < 0).float().mean() + (on_target > 0).float().mean()) / 2
        return domain_cross_entropy(on_source, on_target).sum(), dict(acc_domain=right)
