"""What the models that train a top-down MMPose estimator on batched views have in common."""

import contextlib
from dataclasses import replace
from typing import Any

import torch
from mmengine.model import BaseModel
from mmpose.models import TopdownPoseEstimator
from mmpose.structures import PoseDataSample
from torch import Tensor

from mmpose_sfda.adaptation.adapters import adapter_for
from mmpose_sfda.adaptation.augment import RandomView, random_crop
from mmpose_sfda.adaptation.datasets.crops import Crops
from mmpose_sfda.adaptation.estimators import normalise, output_keypoints
from mmpose_sfda.engine.precision import Precision
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.consensus import closeness
from mmpose_sfda.geometry.views import Keypoints, View

_SECOND_VIEW = RandomView(rotation=20, scale=(0.85, 1.1), shift=0.08, flip=0.5, cubic=True)


class EstimatorWrapper(BaseModel):
    """Trains through `loss`, and predicts as `self.reported` would alone, in fp32."""

    def __init__(
        self,
        estimator: TopdownPoseEstimator,
        precision: str,
        view: dict[str, Any] | None,
        min_crop_area: float,
    ) -> None:
        super().__init__(data_preprocessor=dict(type="BaseDataPreprocessor", non_blocking=True))
        self.adapter = adapter_for(estimator)
        self.precision = Precision(precision)
        self.view = RandomView(**(view or {}))
        self.min_crop_area = min_crop_area
        self.mirror = True  # whether a mirrored body may be taken for a body

    @property
    def reported(self) -> TopdownPoseEstimator:
        """The estimator that validation and tests see."""
        raise NotImplementedError

    def loss(self, **batch: Any) -> dict[str, Tensor]:
        """The named losses of a batch from a `CropDataset`."""
        raise NotImplementedError

    def forward(self, mode: str = "tensor", **batch: Any) -> Any:
        if mode == "loss":
            device = self.data_preprocessor.device.type
            has_amp = torch.is_autocast_enabled(device)  # a stock config's would round the geometry
            with torch.autocast(device, enabled=False) if has_amp else contextlib.nullcontext():
                return self.loss(**batch)
        return self.reported(batch["inputs"], batch.get("data_samples"), mode=mode)

    def val_step(self, data: dict[str, Any]) -> list[PoseDataSample]:
        return self.reported.val_step(data)

    def test_step(self, data: dict[str, Any]) -> list[PoseDataSample]:
        return self.reported.test_step(data)

    def allowed(self, draw: RandomView) -> RandomView:
        """`draw`, less its flips if left and right look different."""
        return draw if self.mirror else replace(draw, flip=0.0)

    def crop(self, crops: View) -> View:
        """The random crop that comes before any view."""
        return random_crop(crops, self.min_crop_area) if self.min_crop_area < 1 else crops

    def augment(
        self, crops: View, keypoints: Keypoints, turn: Tensor | float = 0.0
    ) -> tuple[View, Keypoints]:
        """A random view to learn from, and the image's `keypoints` in it."""
        crops = self.crop(crops)
        keypoints = crops.restrict(keypoints)
        view = self.allowed(self.view)(crops, self.adapter.input_size, keypoints, turn)
        return view, view.to_view(keypoints)

    def run(self, estimator: TopdownPoseEstimator, images: Tensor) -> Tensor:
        """The head's output for (B, 3, H, W) BGR images from 0 to 255."""
        inputs = normalise(estimator.data_preprocessor, images)
        with self.precision.on(images.device):
            output = estimator(inputs, None, mode="tensor")
        return self.adapter.gather(output).float().contiguous()

    def tolerance(self, crops: View) -> Tensor:
        """(B,) image pixels within which two keypoints are the same: 5% of the input's side."""
        return 0.05 * max(self.adapter.input_size) / crops.scale

    @torch.no_grad()
    def keypoints(
        self, network: Any, crops: View, draw: RandomView, turn: Tensor | float = 0.0
    ) -> Keypoints:
        """The keypoints of `network` from a view of `crops`, in the original image.

        A head that has no confidence is as sure as a second view agrees.
        """

        def keypoints_in(view: View) -> Keypoints:
            return view.to_image(self.adapter.decode(self.run(network, view.images)))

        view = self.allowed(draw)(crops, self.adapter.input_size, turn=turn)
        found = keypoints_in(view)
        if not self.adapter.has_confidence:
            again = keypoints_in(self.allowed(_SECOND_VIEW)(view, self.adapter.input_size))
            found = found._replace(score=closeness(found.xy, again.xy, self.tolerance(crops)))
        return crops.restrict(found)

    def check_dataset(self, dataset: Any) -> None:
        """Stop if `dataset` does not fit this model."""
        if not isinstance(dataset, Crops):
            raise InputError(
                f"{type(self).__name__} trains on crops. Wrap the {type(dataset).__name__} in "
                "a CropDataset or, to adapt, an UnlabelledDataset."
            )
        self.check_crops(dataset.input_size, dataset.metainfo["num_keypoints"], dataset.origin)

    def check_crops(self, size: tuple[int, int], keypoints: int, origin: Any) -> None:
        """Stop if the crops of `origin`, of this size and keypoint count, do not fit."""
        if size != self.adapter.input_size:
            raise InputError(
                f"The pipeline crops to {size}, but the model's codec expects "
                f"{self.adapter.input_size}. Give both the same `input_size`."
            )
        channels = output_keypoints(self.reported) or keypoints
        if channels != keypoints:
            raise InputError(
                f"The model has {channels} keypoints, but {origin} has {keypoints}. "
                "Give the data set the model's `metainfo`."
            )
