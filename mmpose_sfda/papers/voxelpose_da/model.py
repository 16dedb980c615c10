"""Domain Adaptive VoxelPose: its losses (Eq. 8) and its predictions."""

from typing import Any

import torch
from mmengine.model import BaseModel
from mmengine.structures import BaseDataElement, InstanceData
from mmpose.registry import MODELS
from torch import Tensor, nn

from mmpose_sfda.adaptation.estimators import normalise
from mmpose_sfda.engine.folding import folded
from mmpose_sfda.engine.precision import Precision, keep_last_layer_in_fp32
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.weights import load_strictly, without_domain_loss
from mmpose_sfda.papers.voxelpose_da.domain_loss import Domain
from mmpose_sfda.papers.voxelpose_da.domain_pairs import DomainPairDataset
from mmpose_sfda.papers.voxelpose_da.networks import CuboidProposalNet, PoseRegressionNet
from mmpose_sfda.papers.voxelpose_da.pose2d import build_part, load_pose2d, see
from mmpose_sfda.papers.voxelpose_da.scene import Scene
from mmpose_sfda.rig.frames import MultiViewDataset
from mmpose_sfda.rig.ray_net import RayNet
from mmpose_sfda.rig.simulated_detector import Detector
from mmpose_sfda.skeletons.convert import convert
from mmpose_sfda.skeletons.humans import layout_named
from mmpose_sfda.skeletons.names import mirror_order

Frames = dict[str, Any]  # a batch of a MultiViewDataset
_POSE_PARTS = ("backbone", "neck", "head", "proposal_net", "pose_net", "ray_net")
_DETECTION_STRIDE = 4
# They bring each loss to between 0.1 and 1. The joints' error is in millimetres.
_LOSS_WEIGHTS = dict(heatmap=100.0, root=100.0, joints=0.002)


@MODELS.register_module()
class VoxelPoseDA(BaseModel):
    """Finds people in 3D from calibrated views. All parts train together.

    Args:
        layout: The joints that it predicts; see `layout_named`. Labels convert to them by name.
        backbone: Any MMPose backbone. With none, the model reads stored 2D detections.
        neck: Any MMPose neck.
        head: Any MMPose heatmap head.
        preprocessor: The `PoseDataPreprocessor` that the backbone expects.
        pose2d_checkpoint: A 2D pose model to start backbone, neck and head from.
        proposal_net: Options of `CuboidProposalNet`.
        pose_net: Options of `PoseRegressionNet`.
        ray_net: Options of `RayNet`. If given, that takes the place of those two.
        detector: Options of `Detector`, which spoils the detections drawn from the labels.
        domain_loss: A `DomainLoss`'s config. With none, this is plain VoxelPose.
        root: The joint that proposals look for.
        sigma: Of the heatmaps, in cells, before it grows with the person.
        loss_weights: For `heatmap`, `root` and `joints`.
        precision: See `Precision`.
    """

    def __init__(
        self,
        layout: str | list[str] | dict[str, str] = "panoptic15",
        backbone: dict[str, Any] | None = None,
        neck: dict[str, Any] | None = None,
        head: dict[str, Any] | None = None,
        preprocessor: dict[str, Any] | None = None,
        pose2d_checkpoint: str | None = None,
        proposal_net: dict[str, Any] | None = None,
        pose_net: dict[str, Any] | None = None,
        domain_loss: dict[str, Any] | None = None,
        root: str = "mid_hip",
        sigma: float = 3.0,
        loss_weights: dict[str, float] | None = None,
        precision: str = "auto",
        ray_net: dict[str, Any] | None = None,
        detector: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(data_preprocessor=dict(type="BaseDataPreprocessor", non_blocking=True))
        self.layout, self.root, self.sigma = layout_named(layout), root, sigma
        joints = len(self.layout.keypoints)
        if bool(backbone) != bool(head) or (domain_loss and not backbone):
            raise InputError("`backbone` and `head` go together, and `domain_loss` needs both.")
        if head and head.get("out_channels", joints) != joints:
            raise InputError(f"Set the head's `out_channels` to {self.layout.name}'s {joints}.")
        if backbone and (ray_net is not None or detector is not None):
            raise InputError("`ray_net` and `detector` are for detections. Remove the `backbone`.")
        rootless = convert(torch.zeros(joints, 3), self.layout.keypoints, [root]).isnan().any()
        if rootless and ray_net is None:
            raise InputError(f"{self.layout.name} has no {root}. Set `root` to one of its joints.")
        self.precision = Precision(precision)
        self.preprocessor = MODELS.build(preprocessor or dict(type="PoseDataPreprocessor"))
        self.backbone, self.neck, self.head = map(build_part, (backbone, neck, head))
        if self.head:
            keep_last_layer_in_fp32(self.head)
        self.mirror = mirror_order(self.layout.keypoints)
        self.ray_net = None if ray_net is None else RayNet(self.mirror, **ray_net)
        if ray_net is None:
            self.proposal_net = CuboidProposalNet(joints, self.precision, **(proposal_net or {}))
            self.pose_net = PoseRegressionNet(joints, self.precision, **(pose_net or {}))
        self.detector = None if detector is None else Detector(**detector)
        self.domain_loss = MODELS.build(domain_loss) if domain_loss else None
        self.pose2d_checkpoint = pose2d_checkpoint
        self.loss_weights = {**_LOSS_WEIGHTS, **(loss_weights or {})}
        self._folded: dict[torch.device, nn.Module] = {}

    def init_weights(self) -> None:
        super().init_weights()
        if self.pose2d_checkpoint and self.backbone:
            load_pose2d(self, self.pose2d_checkpoint, self.layout.keypoints)

    def check_dataset(self, dataset: Any) -> None:
        """Stop if `dataset` does not fit this model."""
        paired = isinstance(dataset, DomainPairDataset)
        source = dataset.source if paired else dataset
        frame = source[0] if isinstance(source, MultiViewDataset) else {}
        if "poses" not in frame:
            raise InputError(
                "VoxelPoseDA trains on labelled multi-view frames, such as Panoptic's."
            )
        if self.ray_net and "detections" in frame:
            raise InputError("`ray_net` trains on simulated detections. Remove `detections`.")
        if self.domain_loss and not (paired and dataset.target):
            raise InputError("`domain_loss` needs a DomainPairDataset with a `target`.")

    def forward(self, mode: str = "predict", **batch: Any) -> Any:
        if mode == "loss":
            return self.loss(batch.get("source", batch), batch.get("target"))
        return self.predict(batch)

    def loss(self, source: Frames, target: Frames | None = None) -> dict[str, Tensor]:
        """Eq. 8: the pose losses on the source, and the domain loss on both."""
        poses = self._in_own_layout(source["poses"], source["data_samples"][0].layout)
        losses, extra = {}, {}
        if self.backbone:
            domains = self._see(self, [source, target] if target and self.domain_loss else [source])
            scene, heatmaps = self._by_frame(source, domains[0])
            truth = scene.draw(scene.observe(poses), self.sigma)
            labelled = poses.isfinite().all(dim=-1).any(dim=1)[:, None, :, None, None]
            losses["heatmap"] = ((heatmaps - truth).square() * labelled).mean()
            if self.domain_loss:
                with self.precision.on(poses.device):
                    extra = self.domain_loss(*domains)
        else:
            scene, detections = self._detections(source, poses)
            if self.ray_net:
                return self.ray_net.loss(scene.cameras, detections, poses)
            heatmaps = scene.draw(detections, self.sigma)
        losses["root"], losses["joints"] = self._losses_3d(scene, heatmaps, poses)
        return {f"loss_{k}": self.loss_weights[k] * loss for k, loss in losses.items()} | extra

    def _losses_3d(self, scene: Scene, heatmaps: Tensor, poses: Tensor) -> tuple[Tensor, Tensor]:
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
        return self.proposal_net.loss(scene, volume, roots), error

    @torch.no_grad()
    def predict(self, frames: Frames) -> list[BaseDataElement]:
        """Each frame's sample, with `pred_instances`, `pred_layout` and any labels as `poses`."""
        if self.backbone:
            seen = self._see(self.deployed(), [frames])[0]
            found = self.find_people(*self._by_frame(frames, seen))
        else:
            scene, detections = self._detections(frames)
            found = (
                [self.ray_net.people(r, d) for r, d in zip(scene.rigs, detections.nan_to_num(0))]
                if self.ray_net
                else self.find_people(scene, scene.draw(detections, self.sigma))
            )
        samples = frames["data_samples"]
        for index, (sample, people) in enumerate(zip(samples, found)):
            sample.pred_instances = people
            sample.set_metainfo(dict(pred_layout=self.layout))
            if "poses" in frames:
                sample.poses = frames["poses"][index].cpu()
        return samples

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
            self._folded = {device: folded(self._pose_parts())}
        return self._folded[device]

    def train(self, mode: bool = True) -> VoxelPoseDA:
        self._folded = {}
        return super().train(mode)

    def _pose_parts(self) -> nn.Module:
        parts = nn.Module()
        for name in _POSE_PARTS:
            parts.add_module(name, getattr(self, name, None))
        return parts

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *_: Any) -> None:
        """A checkpoint that does not fit is an error. Only the domain loss may be new or gone."""
        self._folded = {}
        load_strictly(self._pose_parts(), without_domain_loss(state_dict), "The checkpoint")
        own = self.state_dict()
        for key, value in own.items():
            if key not in state_dict or state_dict[key].shape != value.shape:
                state_dict[key] = value

    def _in_own_layout(self, points: Tensor, layout: Any) -> Tensor:
        return convert(points, layout.keypoints, self.layout.keypoints)

    def _see(self, networks: nn.Module, batches: list[Frames]) -> list[Domain]:
        if any("images" not in frames for frames in batches):
            raise InputError("This model reads images. Remove `detections` from the data set.")
        groups = [normalise(self.preprocessor, f["images"][f["present"]].float()) for f in batches]
        with self.precision.on(groups[0].device):
            return see(networks, groups)

    def _by_frame(self, frames: Frames, seen: Any) -> tuple[Scene, Tensor]:
        present, (joints, height, width) = frames["present"], seen.output.shape[1:]
        heatmaps = seen.output.new_zeros(*present.shape, joints, height, width)
        heatmaps[present] = seen.output
        return Scene(frames["data_samples"], present, (width, height)), heatmaps

    def _detections(self, frames: Frames, poses: Tensor | None = None) -> tuple[Scene, Tensor]:
        """The stored ones or, in training without any, those drawn from the labels."""
        sample = frames["data_samples"][0]
        width, height = (side // _DETECTION_STRIDE for side in sample.input_size)
        scene = Scene(frames["data_samples"], frames["present"], (width, height))
        if "detections" in frames:
            detections = self._in_own_layout(frames["detections"], sample.detection_layout)
        elif poses is not None and self.detector:
            detections = self.detector(scene.cameras, poses, self.mirror)
        elif poses is not None:
            detections = scene.observe(poses)
        else:
            raise InputError("This model has no backbone. Give the data set `detections`.")
        return scene, detections
