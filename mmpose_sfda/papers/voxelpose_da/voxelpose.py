"""VoxelPose (Tu et al., 2020) from the heatmaps on: proposals in the room, then joints in cubes."""

from typing import Any, Self

import torch
from mmengine.structures import InstanceData
from mmpose.registry import MODELS
from torch import Tensor, nn

from mmpose_sfda.engine.folding import folded
from mmpose_sfda.engine.precision import Precision
from mmpose_sfda.errors import InputError, check_choice
from mmpose_sfda.papers.voxelpose_da.faster import FloorProposalNet, PlaneRegressionNet
from mmpose_sfda.papers.voxelpose_da.networks import (
    CuboidProposalNet,
    Matches,
    PoseRegressionNet,
    match,
)
from mmpose_sfda.papers.voxelpose_da.scene import Scene
from mmpose_sfda.rig.multi_view_model import Frames, MultiViewModel
from mmpose_sfda.skeletons.convert import convert

_DETECTION_STRIDE = 4
# They bring each loss to between 0.1 and 1. The joints' error is in millimetres.
_LOSS_WEIGHTS = dict(heatmap=100.0, root=100.0, joints=0.002)
_LOSS_WEIGHTS |= dict(height=100.0, box=10.0, planes=0.0004)  # in Faster VoxelPose's own ratios
_NETWORKS: dict[str, Any] = dict(
    voxelpose=(CuboidProposalNet, PoseRegressionNet), faster=(FloorProposalNet, PlaneRegressionNet)
)


@MODELS.register_module()
class VoxelPose(MultiViewModel):
    """Finds 3D poses in a voxel grid, from heatmaps that it draws of each camera's 2D poses.

    It trains on stored detections or, where a data set has none, on simulated ones.

    Args:
        layout: The joints that it predicts; see `layout_named`. Labels convert to them by name.
        proposal_net: Options of `CuboidProposalNet`, or of `FloorProposalNet`.
        pose_net: Options of `PoseRegressionNet`, or of `PlaneRegressionNet`.
        detector: Options of the simulated `Detector`. None simulates perfect detections.
        root: The joint that proposals look for.
        sigma: Of the heatmaps, in cells, before it grows with the person.
        loss_weights: For `root` and `joints`; and for Faster VoxelPose's `height`, `box` and
            `planes`.
        precision: See `Precision`.
        network: `"voxelpose"`, with 3D convolutions, or `"faster"`: Faster VoxelPose.

    Example:
        >>> model = dict(type="VoxelPose", layout="coco17", proposal_net=dict(threshold=0.1))
    """

    def __init__(
        self,
        layout: str | list[str] | dict[str, str] = "panoptic15",
        proposal_net: dict[str, Any] | None = None,
        pose_net: dict[str, Any] | None = None,
        detector: dict[str, Any] | None = None,
        root: str = "mid_hip",
        sigma: float = 3.0,
        loss_weights: dict[str, float] | None = None,
        precision: str = "auto",
        network: str = "voxelpose",
    ) -> None:
        super().__init__(layout, detector)
        self.root, self.sigma, self.precision = root, sigma, Precision(precision)
        self.loss_weights = {**_LOSS_WEIGHTS, **(loss_weights or {})}
        joints = len(self.layout.keypoints)
        if convert(torch.zeros(joints, 3), self.layout.keypoints, [root]).isnan().any():
            raise InputError(f"{self.layout.name} has no {root}. Set `root` to one of its joints.")
        check_choice("network", network, _NETWORKS)
        self._build_2d_networks()
        proposing, regressing = _NETWORKS[network]
        self.proposal_net = proposing(joints, self.precision, **(proposal_net or {}))
        self.pose_net = regressing(joints, self.precision, **(pose_net or {}))
        self._folded: dict[torch.device, nn.Module] = {}

    def _build_2d_networks(self) -> None:
        """A subclass's come first: a stored optimiser knows each weight by its place."""

    def loss(self, source: Frames, target: Frames | None = None) -> dict[str, Tensor]:
        poses = self.labels(source)
        return self._weighted(self._losses_3d(*self._drawn(source, poses), poses))

    def people(self, frames: Frames) -> list[InstanceData]:
        return self.find_people(*self._drawn(frames))

    @torch.no_grad()
    def find_people(self, scene: Scene, heatmaps: Tensor) -> list[InstanceData]:
        """From (B, V, J, H, W) heatmaps, each frame's (N, J, 3) `keypoints` and (N,) `scores`."""
        networks = self.deployed()
        proposals = networks.proposal_net(scene, heatmaps)
        has_depth = scene.present.sum(dim=1, keepdim=True) >= 2
        found = (proposals.scores > self.proposal_net.threshold) & has_depth
        joints, scores = torch.zeros(0, len(self.layout.keypoints), 3), torch.zeros(0)
        if found.any():
            joints, scores = networks.pose_net(scene, heatmaps, proposals.cubes(found))
        counts = found.sum(dim=1).tolist()
        return [
            InstanceData(keypoints=keypoints, scores=score)
            for keypoints, score in zip(joints.cpu().split(counts), scores.cpu().split(counts))
        ]

    def deployed(self) -> Any:
        """The networks with BatchNorm folded. They are folded anew after training or loading."""
        device = next(self.parameters()).device
        if device not in self._folded:
            self._folded = {device: folded(self.networks())}
        return self._folded[device]

    def train(self, mode: bool = True) -> Self:
        self._folded = {}
        return super().train(mode)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *_: Any) -> None:
        self._folded = {}
        super()._load_from_state_dict(state_dict, prefix)

    def _drawn(self, frames: Frames, poses: Tensor | None = None) -> tuple[Scene, Tensor]:
        """The scene, and (B, V, J, H, W) heatmaps of its detections."""
        samples = frames["data_samples"]
        width, height = (side // _DETECTION_STRIDE for side in samples[0].input_size)
        scene = Scene(samples, frames["present"], (width, height))
        return scene, scene.draw(self.detections(frames, scene.cameras, poses), self.sigma)

    def _losses_3d(self, scene: Scene, heatmaps: Tensor, poses: Tensor) -> dict[str, Tensor]:
        roots = convert(poses, self.layout.keypoints, [self.root])[..., 0, :]
        proposals = self.proposal_net(scene, heatmaps)
        matches = Matches(poses, roots, *match(proposals.centres, roots))
        losses, proposals = self.proposal_net.supervise(scene, proposals, matches)
        chosen = matches.near.clone()
        chosen[0, 0] |= ~chosen.any()  # one cube always runs, so DDP meets no unused parameter
        cubes = proposals.cubes(chosen)
        truth = poses[cubes.frames, matches.person[chosen]]
        truth = truth.where(matches.near[chosen][:, None, None], torch.nan)
        return losses | self.pose_net.losses(scene, heatmaps, cubes, truth)

    def _weighted(self, losses: dict[str, Tensor]) -> dict[str, Tensor]:
        return {f"loss_{name}": self.loss_weights[name] * loss for name, loss in losses.items()}
