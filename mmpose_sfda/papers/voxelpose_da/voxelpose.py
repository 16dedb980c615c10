"""VoxelPose (Tu et al., 2020) from the heatmaps on: proposals in the room, then joints in cubes."""

from typing import Any, Self

import torch
from mmengine.structures import InstanceData
from mmpose.registry import MODELS
from torch import Tensor, nn

from mmpose_sfda.engine.folding import folded
from mmpose_sfda.engine.precision import Precision
from mmpose_sfda.errors import InputError
from mmpose_sfda.papers.voxelpose_da.networks import CuboidProposalNet, PoseRegressionNet
from mmpose_sfda.papers.voxelpose_da.scene import Scene
from mmpose_sfda.rig.multi_view_model import Frames, MultiViewModel
from mmpose_sfda.skeletons.convert import convert

_DETECTION_STRIDE = 4
# They bring each loss to between 0.1 and 1. The joints' error is in millimetres.
_LOSS_WEIGHTS = dict(heatmap=100.0, root=100.0, joints=0.002)


@MODELS.register_module()
class VoxelPose(MultiViewModel):
    """Finds 3D poses in a voxel grid, from heatmaps that it draws of each camera's 2D poses.

    It trains on stored detections or, where a data set has none, on simulated ones.

    Args:
        layout: The joints that it predicts; see `layout_named`. Labels convert to them by name.
        proposal_net: Options of `CuboidProposalNet`.
        pose_net: Options of `PoseRegressionNet`.
        detector: Options of the simulated `Detector`. None simulates perfect detections.
        root: The joint that proposals look for.
        sigma: Of the heatmaps, in cells, before it grows with the person.
        loss_weights: For `root` and `joints`.
        precision: See `Precision`.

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
    ) -> None:
        super().__init__(layout, detector)
        self.root, self.sigma, self.precision = root, sigma, Precision(precision)
        self.loss_weights = {**_LOSS_WEIGHTS, **(loss_weights or {})}
        joints = len(self.layout.keypoints)
        if convert(torch.zeros(joints, 3), self.layout.keypoints, [root]).isnan().any():
            raise InputError(f"{self.layout.name} has no {root}. Set `root` to one of its joints.")
        self._build_2d_networks()
        self.proposal_net = CuboidProposalNet(joints, self.precision, **(proposal_net or {}))
        self.pose_net = PoseRegressionNet(joints, self.precision, **(pose_net or {}))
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
        _, centres, scores = networks.proposal_net(scene, heatmaps)
        # One view gives no depth.
        found = (scores > self.proposal_net.threshold) & (scene.present.sum(dim=1) >= 2)[:, None]
        joints = centres.new_zeros(0, len(self.layout.keypoints), 3)
        if found.any():
            joints = networks.pose_net(scene, heatmaps, found.nonzero()[:, 0], centres[found])
        counts = found.sum(dim=1).tolist()
        return [
            InstanceData(keypoints=keypoints, scores=score)
            for keypoints, score in zip(
                joints.cpu().split(counts), scores[found].cpu().split(counts)
            )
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
        volume, centres, _ = self.proposal_net(scene, heatmaps)
        person, matched = self.proposal_net.match(centres, roots)
        chosen = matched.clone()
        chosen[0, 0] |= ~matched.any()  # one cube always runs, so DDP meets no unused parameter
        frames, proposals = chosen.nonzero(as_tuple=True)
        joints = self.pose_net(scene, heatmaps, frames, centres[frames, proposals])
        truth = poses[frames, person[frames, proposals]]
        counts = truth.isfinite() & matched[frames, proposals, None, None]
        error = ((joints - truth.nan_to_num(0)).abs() * counts).sum() / counts.sum().clamp(min=1)
        return dict(root=self.proposal_net.loss(scene, volume, roots), joints=error)

    def _weighted(self, losses: dict[str, Tensor]) -> dict[str, Tensor]:
        return {f"loss_{name}": self.loss_weights[name] * loss for name, loss in losses.items()}
