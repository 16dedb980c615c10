"""VoxelPose's two 3D networks, each round MMPose's V2VNet."""

from typing import Any, NamedTuple

import torch
from mmpose.models.backbones import V2VNet
from torch import Tensor, nn
from torch.nn import functional as F

from mmpose_sfda.engine.precision import Precision, keep_last_layer_in_fp32
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.voxels import Grid
from mmpose_sfda.papers.voxelpose_da.scene import Scene

ROOT_SIGMA = 200.0
_MATCH_DISTANCE = 500.0


class Cubes(NamedTuple):
    """N places at which to find a person's joints."""

    frames: Tensor  # (N,) which frame of the batch
    centres: Tensor  # (N, 3)
    scores: Tensor  # (N,)
    boxes: Tensor | None


class Proposals(NamedTuple):
    """Where P people may stand in each of B frames."""

    maps: Any  # the network's own output, for its loss
    centres: Tensor  # (B, P, 3)
    scores: Tensor  # (B, P)
    boxes: Tensor | None = None  # (B, P, 2) each one's width along x and y, if the network says

    def cubes(self, chosen: Tensor) -> Cubes:
        """Those that the (B, P) mask chooses."""
        boxes = None if self.boxes is None else self.boxes[chosen]
        return Cubes(chosen.nonzero()[:, 0], self.centres[chosen], self.scores[chosen], boxes)


class Matches(NamedTuple):
    """The true people of B frames, NaN where there is none, and whom each proposal stands for."""

    poses: Tensor  # (B, people, J, 3)
    roots: Tensor  # (B, people, 3)
    person: Tensor  # (B, P)
    near: Tensor  # (B, P)


def match(centres: Tensor, roots: Tensor) -> tuple[Tensor, Tensor]:
    """(B, P) each proposal's nearest true root, and whether it is near enough to train on."""
    distances = (centres[:, :, None] - roots[:, None]).norm(dim=-1).nan_to_num(torch.inf)
    distance, person = distances.min(dim=2)
    return person, distance <= _MATCH_DISTANCE


def masked_mean(values: Tensor, counts: Tensor) -> Tensor:
    """The mean of the `values` that count, or 0 if none does."""
    return (values * counts).sum() / counts.expand_as(values).sum().clamp(min=1)


def cube_of(size: float, bins: int) -> Grid:
    """The voxels round a proposal."""
    if bins % 4:
        raise InputError(f"The cube's `bins` must be a multiple of 4, not {bins}.")
    return Grid((size, size, size), (bins, bins, bins))


class _VolumeNet(nn.Module):
    def __init__(self, joints: int, outputs: int, channels: int, precision: Precision) -> None:
        super().__init__()
        self.v2v = V2VNet(joints, outputs, channels).to(memory_format=torch.channels_last_3d)
        self.precision = precision
        keep_last_layer_in_fp32(self.v2v)

    def init_weights(self) -> None:
        self.v2v.init_weights()

    def run(self, volumes: Tensor) -> Tensor:
        # oneDNN's bf16 gradient of a 3D convolution is garbage where the kernel is deeper than
        # the volume (torch 2.14), and V2VNet quarters the depth.
        precision = self.precision if volumes.shape[2] >= 12 else Precision("fp32")
        with precision.on(volumes.device):
            return self.v2v(volumes.contiguous(memory_format=torch.channels_last_3d))[0].float()


class CuboidProposalNet(_VolumeNet):
    """Scores each voxel of the room as the root of a person.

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
        super().__init__(joints, 1, channels, precision)
        self.max_people, self.threshold = max_people, threshold

    def forward(self, scene: Scene, heatmaps: Tensor) -> Proposals:
        """The peaks of the (B, X, Y, Z) scores, which are its `maps`."""
        volume = self.run(scene.lift_room(heatmaps))[:, 0]
        return Proposals(volume, *scene.room.peaks(volume.detach(), self.max_people))

    def supervise(
        self, scene: Scene, found: Proposals, truth: Matches
    ) -> tuple[dict[str, Tensor], Proposals]:
        """The loss against Gaussians at the true roots, and the proposals to go on with."""
        return dict(root=F.mse_loss(found.maps, scene.room.blobs(truth.roots, ROOT_SIGMA))), found


class PoseRegressionNet(_VolumeNet):
    """Finds the joints in a cube round each proposal.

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
        super().__init__(joints, joints, channels, precision)
        self.cube, self.beta = cube_of(size, bins), beta

    def forward(self, scene: Scene, heatmaps: Tensor, cubes: Cubes) -> tuple[Tensor, Tensor]:
        """(N, J, 3) joints, and (N,) scores, which are the proposals' own."""
        logits = self.run(scene.lift_cubes(heatmaps, self.cube, cubes.frames, cubes.centres))
        offsets = self.cube.soft_argmax(self.beta * logits.contiguous())
        return cubes.centres[:, None] + offsets, cubes.scores

    def losses(
        self, scene: Scene, heatmaps: Tensor, cubes: Cubes, truth: Tensor
    ) -> dict[str, Tensor]:
        """The L1 error, where the (N, J, 3) `truth` is not NaN."""
        errors = (self(scene, heatmaps, cubes)[0] - truth.nan_to_num(0)).abs()
        return dict(joints=masked_mean(errors, truth.isfinite()))
