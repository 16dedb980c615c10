"""What the models that find people in 3D from calibrated views have in common."""

from typing import Any

import torch
from mmengine.model import BaseModel
from mmengine.structures import BaseDataElement, InstanceData
from torch import Tensor, nn

from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.io.weights import load_strictly, without_domain_loss
from mmpose_sfda.rig.frames import MultiViewDataset
from mmpose_sfda.rig.simulated_detector import Detector, perfect_detections
from mmpose_sfda.skeletons.convert import convert
from mmpose_sfda.skeletons.humans import layout_named
from mmpose_sfda.skeletons.layout import Layout
from mmpose_sfda.skeletons.names import mirror_order

Frames = dict[str, Any]  # a batch of a MultiViewDataset


def cameras_of(frames: Frames) -> Camera:
    """The (B, V) cameras of a batch, on its device."""
    cameras = Camera.stack([sample.rig.cameras for sample in frames["data_samples"]])
    return cameras.to(frames["present"].device)


class MultiViewModel(BaseModel):
    """Trains on batches of a `MultiViewDataset`, and predicts each frame's 3D poses.

    Args:
        layout: The joints that it predicts; see `layout_named`. Labels convert to them by name.
        detector: Options of the simulated `Detector`. None simulates perfect detections.
    """

    def __init__(self, layout: Any, detector: dict[str, Any] | None = None) -> None:
        super().__init__(data_preprocessor=dict(type="BaseDataPreprocessor", non_blocking=True))
        self.layout = layout_named(layout)
        self.mirror = mirror_order(self.layout.keypoints)
        self.detector = None if detector is None else Detector(**detector)

    def loss(self, source: Frames, target: Frames | None = None) -> dict[str, Tensor]:
        """The named losses of labelled `source` frames, and of any unlabelled `target` frames."""
        raise NotImplementedError

    def people(self, frames: Frames) -> list[InstanceData]:
        """Each frame's (N, J, 3) `keypoints` in millimetres, and (N,) `scores`."""
        raise NotImplementedError

    def forward(self, mode: str = "predict", **batch: Any) -> Any:
        if mode == "loss":
            return self.loss(batch.get("source", batch), batch.get("target"))
        return self.predict(batch)

    @torch.no_grad()
    def predict(self, frames: Frames) -> list[BaseDataElement]:
        """Each frame's sample, with `pred_instances`, `pred_layout` and any labels as `poses`."""
        samples = frames["data_samples"]
        for index, (sample, people) in enumerate(zip(samples, self.people(frames))):
            sample.pred_instances = people
            sample.set_metainfo(dict(pred_layout=self.layout))
            if "poses" in frames:
                sample.poses = frames["poses"][index].cpu()
        return samples

    def check_dataset(self, dataset: Any) -> None:
        """Stop if `dataset` does not fit this model."""
        self.first_frame(dataset)

    def first_frame(self, dataset: Any) -> dict[str, Any]:
        """The first frame of a training set or, in a pair of domains, of the source."""
        source = getattr(dataset, "source", dataset)
        frame = source[0] if isinstance(source, MultiViewDataset) else {}
        if "poses" not in frame:
            raise InputError(
                f"{type(self).__name__} trains on labelled multi-view frames, such as those of "
                "PanopticDataset or SimulatedRigDataset."
            )
        return frame

    def labels(self, frames: Frames) -> Tensor:
        """The (B, P, J, 3) true poses, in the model's joints."""
        return self._in_own_layout(frames["poses"], frames["data_samples"][0].layout)

    def detections(self, frames: Frames, cameras: Camera, poses: Tensor | None = None) -> Tensor:
        """(B, V, P, J, 3) x, y and score: the stored ones, or else simulated ones of `poses`."""
        if "detections" in frames:
            layout = frames["data_samples"][0].detection_layout
            return self._in_own_layout(frames["detections"], layout)
        if poses is None:
            raise InputError(
                f"{type(self).__name__} reads 2D poses, not images. Give the data set `detections`."
            )
        if self.detector:
            return self.detector(cameras, poses, self.mirror)
        return perfect_detections(cameras, poses)

    def networks(self) -> nn.Module:
        """The parts that prediction needs, under their own names."""
        parts = nn.Module()
        for name, part in self.named_children():
            if name != "domain_loss":
                parts.add_module(name, part)
        return parts

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *_: Any) -> None:
        """A checkpoint that does not fit is an error. Only a domain loss may be new or gone."""
        load_strictly(self.networks(), without_domain_loss(state_dict), "The checkpoint")
        for key, value in self.state_dict().items():
            if key not in state_dict or state_dict[key].shape != value.shape:
                state_dict[key] = value

    def _in_own_layout(self, points: Tensor, layout: Layout) -> Tensor:
        return convert(points, layout.keypoints, self.layout.keypoints)
