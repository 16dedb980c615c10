"""The 3D model that `rig train` makes: `RayNet`, trained on simulated detections."""

from typing import Any

from mmengine.structures import InstanceData
from mmpose.registry import MODELS
from torch import Tensor

from mmpose_sfda.errors import InputError
from mmpose_sfda.rig.multi_view_model import Frames, MultiViewModel, cameras_of
from mmpose_sfda.rig.ray_net import RayNet


@MODELS.register_module()
class RayPose(MultiViewModel):
    """Finds 3D poses from several cameras' 2D poses, by a learnt triangulation with no voxels.

    Args:
        layout: The joints that it predicts; see `layout_named`.
        ray_net: Options of `RayNet`.
        detector: Options of the simulated `Detector`. None trains on perfect detections.

    Example:
        >>> model = dict(type="RayPose", layout="coco17", ray_net=dict(size=1700), detector=dict())
    """

    def __init__(
        self,
        layout: str | list[str] | dict[str, str] = "panoptic15",
        ray_net: dict[str, Any] | None = None,
        detector: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(layout, detector)
        self.ray_net = RayNet(self.mirror, **(ray_net or {}))

    def check_dataset(self, dataset: Any) -> None:
        if "detections" in self.first_frame(dataset):
            raise InputError("RayPose trains on simulated detections. Remove `detections`.")

    def loss(self, source: Frames, target: Frames | None = None) -> dict[str, Tensor]:
        cameras, poses = cameras_of(source), self.labels(source)
        return self.ray_net.loss(cameras, self.detections(source, cameras, poses), poses)

    def people(self, frames: Frames) -> list[InstanceData]:
        """The metrics need every joint, so one that is not found is put at the body's centre."""
        detections, found = self.detections(frames, cameras_of(frames)).nan_to_num(0), []
        for sample, poses in zip(frames["data_samples"], detections):
            bodies = self.ray_net.find(sample.rig.cameras, poses[None])
            centres = bodies.joints.nanmean(dim=1, keepdim=True)
            joints = bodies.joints.where(bodies.joints.isfinite(), centres)
            found.append(InstanceData(keypoints=joints, scores=bodies.scores.mean(dim=1)))
        return found
