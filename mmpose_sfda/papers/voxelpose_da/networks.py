"""VoxelPose's two 3D networks, each round MMPose's V2VNet."""

import torch
from mmpose.models.backbones import V2VNet
from torch import Tensor, nn
from torch.nn import functional as F

from mmpose_sfda.engine.precision import Precision, keep_last_layer_in_fp32
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.voxels import Grid
from mmpose_sfda.papers.voxelpose_da.scene import Scene

_ROOT_SIGMA = 200.0
_MATCH_DISTANCE = 500.0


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

    def forward(self, scene: Scene, heatmaps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The (B, X, Y, Z) scores, and the (B, P, 3) places and (B, P) scores of their peaks."""
        volume = self.run(scene.lift_room(heatmaps))[:, 0]
        return volume, *scene.room.peaks(volume.detach(), self.max_people)

    @staticmethod
    def loss(scene: Scene, volume: Tensor, roots: Tensor) -> Tensor:
        """Against Gaussians at the (B, P, 3) true roots."""
        return F.mse_loss(volume, scene.room.blobs(roots, _ROOT_SIGMA))

    @staticmethod
    def match(centres: Tensor, roots: Tensor) -> tuple[Tensor, Tensor]:
        """(B, P) each proposal's nearest true root, and whether it is near enough to train on."""
        distances = (centres[:, :, None] - roots[:, None]).norm(dim=-1).nan_to_num(torch.inf)
        distance, person = distances.min(dim=2)
        return person, distance <= _MATCH_DISTANCE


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
        if bins % 4:
            raise InputError(f"The cube's `bins` must be a multiple of 4, not {bins}.")
        self.cube, self.beta = Grid((size, size, size), (bins, bins, bins)), beta

    def forward(self, scene: Scene, heatmaps: Tensor, frames: Tensor, centres: Tensor) -> Tensor:
        """(N, J, 3) for the (N, 3) `centres` in their (N,) `frames`."""
        logits = self.run(scene.lift_cubes(heatmaps, self.cube, frames, centres))
        return centres[:, None] + self.cube.soft_argmax(self.beta * logits.contiguous())
