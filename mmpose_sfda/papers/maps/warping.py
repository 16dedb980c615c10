"""The consistency loss as the code of MAPS's authors has it: between heatmaps warped back."""

import torch
from mmpose.registry import MODELS
from torch import Tensor

from mmpose_sfda.adaptation.adapters import HeatmapAdapter
from mmpose_sfda.adaptation.losses.base import Step
from mmpose_sfda.adaptation.wrapper import EstimatorWrapper
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry import affine, gaussians
from mmpose_sfda.geometry.views import View
from mmpose_sfda.papers.maps.losses import ConsistencyLoss


def with_sides_of(heatmaps: Tensor, seen: View, wanted: View) -> Tensor:
    """(B, K, H, W) heatmaps of `seen`, with left and right swapped if `wanted` mirrors that."""
    swapped = heatmaps.gather(1, seen.flip_indices[..., None, None].expand_as(heatmaps))
    differs = affine.mirrors(seen.matrix) != affine.mirrors(wanted.matrix)
    return swapped.where(differs[:, None, None, None], heatmaps)


def unit_peaks(heatmaps: Tensor, sigma: float) -> Tensor:
    """A Gaussian of height 1 in the highest cell of each of the (B, K, H, W) heatmaps."""
    height, width = heatmaps.shape[2:]
    cell = heatmaps.flatten(2).argmax(dim=2)
    peaks = torch.stack([cell % width, cell // width], dim=-1).float()
    return gaussians.render(peaks, (width, height), sigma)


def warped_back(heatmaps: Tensor, view: View, crops: View) -> Tensor:
    """The heatmaps of a `view` of `crops`, with its shift, its turn and zoom, and its shear undone.

    Each of those three takes the nearest cell, and loses what leaves the map.
    """
    height, width = heatmaps.shape[2:]
    linear = (view.matrix @ affine.invert(crops.matrix))[:, :2, :2]
    cos, sin = linear[:, :, 0].unbind(1)
    turn = torch.stack([cos, -sin, sin, cos], dim=1).view(-1, 2, 2)
    size, pixels = linear.new_tensor([width, height]), linear.new_tensor(view.size)
    shift = affine.transform(view.matrix, crops.centre[:, None]) - (pixels - 1) / 2
    middle = (size - 1) / 2
    rows, columns = (torch.arange(n).to(size) for n in (height, width))
    cells, kept = torch.cartesian_prod(rows, columns).flip(1), torch.ones_like(cos[:, None])
    for matrix in (affine.invert(turn) @ linear, turn, None):  # from a cell to where it was read
        if matrix is None:
            cells = (cells + shift * size / pixels).round()
        else:
            cells = ((cells - middle) @ matrix.mT + middle).round()
        kept = kept * affine.inside(cells, (width, height))
    places = ((cells[..., 1] * width + cells[..., 0]) * kept).long()[:, None]
    flat = with_sides_of(heatmaps, view, crops).flatten(2)
    return (flat.gather(2, places.expand_as(flat)) * kept[:, None]).view_as(heatmaps)


@MODELS.register_module()
class WarpedConsistencyLoss(ConsistencyLoss):
    """Eq. 4 exactly as released, for heatmap models. It takes the options of `ConsistencyLoss`.

    Both networks' heatmaps are warped back to the crop that their views share, and compared there.
    """

    def attach(self, model: EstimatorWrapper) -> None:
        if not isinstance(model.adapter, HeatmapAdapter):
            raise InputError("WarpedConsistencyLoss needs heatmaps. Use ConsistencyLoss.")
        self.adapter = model.adapter

    def forward(self, step: Step) -> Tensor:
        view = step.teacher_input
        taught = warped_back(step.teacher(view.images), view, step.crops)
        learnt = warped_back(step.student_output, step.student_view, step.crops)
        error = self.adapter.distance(learnt, unit_peaks(taught, self.adapter.sigma))
        return (error * self.confident(taught.amax(dim=(2, 3)))).mean()
