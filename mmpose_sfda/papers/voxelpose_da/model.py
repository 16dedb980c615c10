"""Domain Adaptive VoxelPose: VoxelPose on images, with a domain loss on its backbone (Eq. 8)."""

from typing import Any

from mmengine.structures import InstanceData
from mmpose.registry import MODELS
from torch import Tensor, nn

from mmpose_sfda.adaptation.estimators import normalise
from mmpose_sfda.engine.precision import keep_last_layer_in_fp32
from mmpose_sfda.errors import InputError
from mmpose_sfda.papers.voxelpose_da.domain_loss import Domain
from mmpose_sfda.papers.voxelpose_da.domain_pairs import DomainPairDataset
from mmpose_sfda.papers.voxelpose_da.pose2d import build_part, load_pose2d, see
from mmpose_sfda.papers.voxelpose_da.scene import Scene
from mmpose_sfda.papers.voxelpose_da.voxelpose import VoxelPose
from mmpose_sfda.rig.multi_view_model import Frames


@MODELS.register_module()
class VoxelPoseDA(VoxelPose):
    """Finds people in 3D from calibrated cameras' images. All parts train together.

    Args:
        backbone: Any MMPose backbone.
        head: Any MMPose heatmap head.
        neck: Any MMPose neck.
        preprocessor: The `PoseDataPreprocessor` that the backbone expects.
        pose2d_checkpoint: A 2D pose model to start backbone, neck and head from.
        domain_loss: A `DomainLoss`'s config. With none, it trains on the source alone.
        voxelpose: The options of `VoxelPose` but `detector`. `loss_weights` also has `heatmap`.

    Example:
        >>> model = dict(
        ...     type="VoxelPoseDA",
        ...     backbone=dict(type="ResNet", depth=50),
        ...     head=dict(type="HeatmapHead", in_channels=2048, out_channels=15),
        ...     domain_loss=dict(type="DropoutDomainDiscriminator", in_channels=2048),
        ... )
    """

    def __init__(
        self,
        backbone: dict[str, Any] | None = None,
        head: dict[str, Any] | None = None,
        neck: dict[str, Any] | None = None,
        preprocessor: dict[str, Any] | None = None,
        pose2d_checkpoint: str | None = None,
        domain_loss: dict[str, Any] | None = None,
        **voxelpose: Any,
    ) -> None:
        if not (backbone and head) or {"detector", "ray_net"} & voxelpose.keys():
            raise InputError(
                "VoxelPoseDA reads images: it needs a `backbone` and a `head`, and takes no "
                "`detector` or `ray_net`. For 2D detections, use VoxelPose or RayPose."
            )
        self._configs_2d = backbone, neck, head
        super().__init__(**voxelpose)
        joints = len(self.layout.keypoints)
        if head.get("out_channels", joints) != joints:
            raise InputError(f"Set the head's `out_channels` to {self.layout.name}'s {joints}.")
        self.preprocessor = MODELS.build(preprocessor or dict(type="PoseDataPreprocessor"))
        self.domain_loss = MODELS.build(domain_loss) if domain_loss else None
        self.pose2d_checkpoint = pose2d_checkpoint

    def _build_2d_networks(self) -> None:
        self.backbone, self.neck, self.head = map(build_part, self._configs_2d)
        keep_last_layer_in_fp32(self.get_submodule("head"))

    def init_weights(self) -> None:
        super().init_weights()
        if self.pose2d_checkpoint:
            load_pose2d(self, self.pose2d_checkpoint, self.layout.keypoints)

    def check_dataset(self, dataset: Any) -> None:
        super().check_dataset(dataset)
        if self.domain_loss and not (isinstance(dataset, DomainPairDataset) and dataset.target):
            raise InputError("`domain_loss` needs a DomainPairDataset with a `target`.")

    def loss(self, source: Frames, target: Frames | None = None) -> dict[str, Tensor]:
        """Eq. 8: the pose losses on the source, and the domain loss on both."""
        poses, extra = self.labels(source), {}
        domains = self._see(self, [source, target] if target and self.domain_loss else [source])
        scene, heatmaps = self._by_frame(source, domains[0].output)
        truth = scene.draw(scene.observe(poses), self.sigma)
        labelled = poses.isfinite().all(dim=-1).any(dim=1)[:, None, :, None, None]
        losses = dict(heatmap=((heatmaps - truth).square() * labelled).mean())
        if self.domain_loss:
            with self.precision.on(poses.device):
                extra = self.domain_loss(*domains)
        return self._weighted(losses | self._losses_3d(scene, heatmaps, poses)) | extra

    def people(self, frames: Frames) -> list[InstanceData]:
        [seen] = self._see(self.deployed(), [frames])
        return self.find_people(*self._by_frame(frames, seen.output))

    def networks(self) -> nn.Module:
        parts = super().networks()
        parts.add_module("neck", self.neck)  # even if it is None
        return parts

    def _see(self, networks: nn.Module, batches: list[Frames]) -> list[Domain]:
        """The 2D networks' features and heatmaps of each batch's views."""
        if any("images" not in frames for frames in batches):
            raise InputError("VoxelPoseDA reads images. Remove `detections` from the data set.")
        groups = [normalise(self.preprocessor, f["images"][f["present"]].float()) for f in batches]
        with self.precision.on(groups[0].device):
            return see(networks, groups)

    def _by_frame(self, frames: Frames, output: Any) -> tuple[Scene, Tensor]:
        """The scene, and (B, V, J, H, W) heatmaps that are 0 where a view is missing."""
        present, (joints, height, width) = frames["present"], output.shape[1:]
        heatmaps = output.new_zeros(*present.shape, joints, height, width)
        heatmaps[present] = output
        return Scene(frames["data_samples"], present, (width, height)), heatmaps
