"""Faster VoxelPose's networks (Ye et al., ECCV 2022), which read flat views of each volume."""

from dataclasses import replace
from typing import Any

import torch
from mmpose.models.backbones import V2VNet
from mmpose.models.backbones.v2v_net import Pool3DBlock
from torch import Tensor, nn
from torch.nn import functional as F

from mmpose_sfda.engine.precision import Precision, keep_last_layer_in_fp32
from mmpose_sfda.geometry.voxels import Grid
from mmpose_sfda.papers.voxelpose_da.networks import (
    ROOT_SIGMA,
    Cubes,
    Matches,
    Proposals,
    cube_of,
    masked_mean,
)
from mmpose_sfda.papers.voxelpose_da.scene import Optics, Scene

_BOX_UNIT, _BOX_MARGIN = 2000.0, 200.0  # millimetres
_PLANES = [[0, 1], [0, 2], [1, 2]]  # the axes of each


def flat_v2v(inputs: int, outputs: int, channels: int, dimensions: int) -> Any:
    """MMPose's V2VNet, with layers of 1 or 2 `dimensions` in place of its 3D ones."""
    network = V2VNet(inputs, outputs, channels, init_cfg=None)
    for parent in list(network.modules()):
        for name, old in parent.named_children():
            if isinstance(old, nn.Conv3d | nn.ConvTranspose3d):
                shape = old.kernel_size[0], old.stride[0], old.padding[0]
                arguments = old.in_channels, old.out_channels, *shape
            elif isinstance(old, nn.BatchNorm3d):
                arguments = (old.num_features,)  # type: ignore[assignment]
            elif isinstance(old, Pool3DBlock):
                arguments = (old.pool_size,)  # type: ignore[assignment]
            else:
                continue
            kind = "MaxPool" if isinstance(old, Pool3DBlock) else type(old).__name__[:-2]
            setattr(parent, name, getattr(nn, f"{kind}{dimensions}d")(*arguments))
    return network


def _start_small(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.modules.conv._ConvNd):
            nn.init.normal_(layer.weight, std=0.001)
            nn.init.zeros_(layer.get_parameter("bias"))


def _optics(scene: Scene) -> Optics:
    """Released weights were trained so."""
    return replace(scene.optics, reads_edges=True)


def _lifted(heatmaps: Tensor, grid: Tensor, present: Tensor) -> Tensor:
    """As `voxels.lift`, but the mean is over all the views: one that misses a point says 0."""
    values = F.grid_sample(heatmaps.flatten(0, 1), grid.flatten(0, 1)[:, None], align_corners=True)
    total = values.view(*heatmaps.shape[:3], -1).sum(dim=1)
    return (total / present.sum(dim=1).clamp(min=1)[:, None, None]).clamp(0, 1)


class FloorProposalNet(nn.Module):
    """Finds people and their widths on the room's floor plan, then each one's height in a column.

    Args:
        max_people: The most proposals in a frame.
        threshold: The score that a person needs at test time.
    """

    def __init__(
        self,
        joints: int,
        precision: Precision,
        channels: int = 32,
        max_people: int = 10,
        threshold: float = 0.3,
    ) -> None:
        super().__init__()
        self.precision, self.max_people, self.threshold = precision, max_people, threshold
        self.floor = flat_v2v(joints, 1, channels, dimensions=2)
        self.floor.output_layer = nn.Identity()
        self.floor.to(memory_format=torch.channels_last)
        self.roots, self.boxes = (
            nn.Sequential(
                nn.Conv2d(channels, channels, 3, padding=1),
                nn.ReLU(),
                nn.Conv2d(channels, count, 1),
            )
            for count in (1, 2)
        )
        self.column = flat_v2v(joints, 1, channels, dimensions=1)

    def init_weights(self) -> None:
        _start_small(self)

    def forward(self, scene: Scene, heatmaps: Tensor) -> Proposals:
        """Its `maps` are (B, X, Y) root scores, (B, X * Y, 2) boxes and (B, P, Z) height scores."""
        room = scene.room
        volume = _lifted(heatmaps, scene.room_grids(_optics(scene)), scene.present).unflatten(
            2, (-1, room.bins[2])
        )
        plan = volume.amax(dim=3).unflatten(2, room.bins[:2])
        with self.precision.on(plan.device):
            features = self.floor(plan.contiguous(memory_format=torch.channels_last))[0]
        roots, boxes = self.roots(features.float()), self.boxes(features.float()).flatten(2).mT
        peaks = roots.detach() * (roots == F.max_pool2d(roots, 3, stride=1, padding=1))
        scores, places = peaks.flatten(1).topk(self.max_people)
        frames = torch.arange(len(places), device=places.device)[:, None]
        heights = self.column(volume[frames, :, places].flatten(0, 1))[0].view(*places.shape, -1)
        height_scores, levels = heights.detach().max(dim=2)
        return Proposals(
            (roots[:, 0], boxes, heights),
            room.points(places.device)[places * room.bins[2] + levels],
            scores * height_scores,
            boxes[frames, places].detach(),
        )

    def supervise(
        self, scene: Scene, found: Proposals, truth: Matches
    ) -> tuple[dict[str, Tensor], Proposals]:
        """The losses; and the proposals, with the true box wherever theirs would cut a person."""
        (plan, boxes, heights), room = found.maps, scene.room
        x, y, z = (
            (-0.5 * ((axis - truth.roots[..., i, None]) / ROOT_SIGMA) ** 2).exp().nan_to_num(0)
            for i, axis in enumerate(room.axes(plan.device))
        )
        reach = (truth.poses - truth.roots[:, :, None])[..., :2].abs().nan_to_num(0).amax(dim=2)
        true_boxes = (2 * reach + _BOX_MARGIN) / _BOX_UNIT
        frames = torch.arange(len(plan), device=plan.device)[:, None]
        predicted = boxes[frames, x.argmax(dim=2) * room.bins[1] + y.argmax(dim=2)]
        in_room = (x.amax(dim=2) * y.amax(dim=2) > 0.1)[..., None]
        losses = dict(
            root=F.mse_loss(plan, (x[..., None] * y[..., None, :]).amax(dim=1)),
            height=masked_mean((heights - z[frames, truth.person]).square(), truth.near[..., None]),
            box=masked_mean((predicted - true_boxes).abs(), in_room),
        )
        assert found.boxes is not None
        own = true_boxes[frames, truth.person]
        cuts = (found.boxes < own - 0.1).any(dim=-1, keepdim=True)
        return losses, found._replace(boxes=own.where(cuts, found.boxes))


class PlaneRegressionNet(nn.Module):
    """Finds the joints on three flat views of the cube round a proposal, and fuses them.

    Args:
        size: The cube's side in millimetres.
        bins: Its voxels along a side, a multiple of 4.
        beta: The sharpness of the soft-argmax.
    """

    def __init__(
        self,
        joints: int,
        precision: Precision,
        channels: int = 32,
        size: float = 2000,
        bins: int = 64,
        beta: float = 100,
    ) -> None:
        super().__init__()
        self.precision, self.cube, self.beta = precision, cube_of(size, bins), beta
        self.planes = flat_v2v(joints, joints, channels, dimensions=2)
        keep_last_layer_in_fp32(self.planes)
        self.sharpness = nn.Sequential(
            nn.Conv2d(1, channels, 3, padding=1),
            nn.BatchNorm2d(channels),
            nn.MaxPool2d(2),
            nn.ReLU(),
        )
        self.trust = nn.Sequential(
            nn.Linear(channels, 2 * channels), nn.ReLU(), nn.Linear(2 * channels, 1), nn.Sigmoid()
        )
        self.to(memory_format=torch.channels_last)

    def init_weights(self) -> None:
        _start_small(self.planes)

    def forward(self, scene: Scene, heatmaps: Tensor, cubes: Cubes) -> tuple[Tensor, Tensor]:
        """(N, J, 3) joints, and (N,) scores: how sharp the planes' peaks are."""
        joints, scores, _ = self._locate(scene, heatmaps, cubes)
        return joints, scores

    def losses(
        self, scene: Scene, heatmaps: Tensor, cubes: Cubes, truth: Tensor
    ) -> dict[str, Tensor]:
        """The L1 errors, fused and summed over the planes, where (N, J, 3) `truth` is not NaN."""
        joints, _, by_plane = self._locate(scene, heatmaps, cubes)
        known, truth = truth.isfinite(), truth.nan_to_num(0)
        return dict(
            joints=masked_mean((joints - truth).abs(), known),
            planes=3 * masked_mean((by_plane - truth[..., _PLANES]).abs(), known[..., _PLANES]),
        )

    def _locate(self, scene: Scene, heatmaps: Tensor, cubes: Cubes) -> tuple[Tensor, ...]:
        """The joints, the scores, and the (N, J, plane, 2) joints on each plane."""
        centres, first, last = self.placed(scene.room, cubes)
        spans = zip(cubes.frames.tolist(), centres, first.tolist(), last.tolist())
        planes = torch.cat([self._flat_views(scene, heatmaps, *each) for each in spans])
        with self.precision.on(planes.device):
            logits = self.planes(planes.contiguous(memory_format=torch.channels_last))[0].float()
        logits = logits.unflatten(0, (-1, 3)).transpose(1, 2).contiguous()  # (N, J, 3, H, W)
        chance = (self.beta * logits).flatten(3).softmax(dim=3).view_as(logits)
        axis = self.cube.axes(chance.device)[0]
        by_plane = torch.stack([chance.sum(dim=4) @ axis, chance.sum(dim=3) @ axis], dim=-1)
        by_plane = by_plane + centres[:, None, _PLANES]
        pooled = self.sharpness(logits.flatten(0, 2)[:, None]).mean(dim=(2, 3))
        trust = self.trust(pooled).view(*logits.shape[:3], 1).expand_as(by_plane)
        to_axes = F.one_hot(torch.tensor(_PLANES).flatten()).to(by_plane)
        joints = ((trust * by_plane).flatten(2) @ to_axes) / (trust.flatten(2) @ to_axes)
        return joints, chance.amax(dim=(3, 4)).mean(dim=(1, 2)), by_plane

    def placed(self, room: Grid, cubes: Cubes) -> tuple[Tensor, Tensor, Tensor]:
        """Each cube's (N, 3) centre, and its first and last voxel that lie in its box and the room.

        The centre moves by up to half a voxel, so that all the cubes share one lattice.
        """
        side, bins = self.cube.size[0], self.cube.bins[0]
        size, spacing = cubes.centres.new_tensor(room.size), side / (bins - 1)
        first_centre = size.new_tensor(room.center) - size / 2 + side / 2
        corner = ((cubes.centres - first_centre) / spacing).round()
        assert cubes.boxes is not None
        cut = F.pad(((1 - cubes.boxes * _BOX_UNIT / side) / 2 * (bins - 1)).floor(), (0, 1))
        cut, far_wall = cut.clamp(min=0), (size / spacing + 1e-3).floor()
        first, last = cut.maximum(-corner), (bins - 1 - cut).minimum(far_wall - corner)
        return first_centre + corner * spacing, first.long(), last.long()

    def _flat_views(
        self,
        scene: Scene,
        heatmaps: Tensor,
        frame: int,
        centre: Tensor,
        first: list[int],
        last: list[int],
    ) -> Tensor:
        """(3, J, bins, bins) the highest value along each axis. Only the box's voxels are read."""
        planes = heatmaps.new_zeros(3, heatmaps.shape[2], *self.cube.bins[:2])
        if any(a > b for a, b in zip(first, last)):
            return planes
        parts = [slice(a, b + 1) for a, b in zip(first, last)]
        axes = [axis[part] for axis, part in zip(self.cube.axes(centre.device), parts)]
        points = centre + torch.cartesian_prod(*axes)
        grid = _optics(scene).sampling_grid(scene.cameras.take(frame), points)[None]
        volume = _lifted(heatmaps[frame, None], grid, scene.present[frame, None])
        volume = volume.view(-1, *map(len, axes))
        for plane, (a, b) in enumerate(_PLANES):
            planes[plane, :, parts[a], parts[b]] = volume.amax(dim=3 - plane)
        return planes
