"""A loss with a parameter: left and right limbs are equally long, up to a learnt slack."""

import torch
from mmpose.registry import MODELS
from torch import Tensor, nn

from mmpose_sfda.adaptation.losses.base import Loss, Step


@MODELS.register_module()
class SymmetryLoss(Loss):
    """For heatmap models. `limb` is two keypoints on one side, by index."""

    def __init__(self, limb: tuple[int, int], weight: float = 1e-4) -> None:
        super().__init__(weight)
        self.limb = list(limb)
        self.log_slack = nn.Parameter(torch.zeros(()))

    def forward(self, step: Step) -> Tensor:
        heatmaps = step.student_output  # (B, K, H, W), for a random view of each crop
        mass = (20 * heatmaps).flatten(2).softmax(dim=2).view_as(heatmaps)
        x, y = (torch.arange(n, device=mass.device) for n in mass.shape[:1:-1])
        points = torch.stack([(mass.sum(2) * x).sum(2), (mass.sum(3) * y).sum(2)], dim=2)
        twins = step.student_view.flip_indices[0, self.limb]
        one, other = (points[:, ends].diff(dim=1).norm(dim=2) for ends in (self.limb, twins))
        # The negative log-likelihood of a Laplace distribution, whose scale is the slack.
        return (one - other).abs().mean() / self.log_slack.exp() + self.log_slack
