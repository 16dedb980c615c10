"""What the models that train a top-down MMPose estimator on batched views have in common."""

import copy
from typing import Any

import torch
from mmengine.model import BaseModel
from mmpose.models import TopdownPoseEstimator
from mmpose.registry import MODELS
from mmpose.structures import PoseDataSample
from torch import Tensor

from mmpose_sfda.datasets import CropDataset
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.views import Keypoints, View
from mmpose_sfda.models.adapters import adapter_for
from mmpose_sfda.models.augment import RandomView, random_crop
from mmpose_sfda.models.precision import Precision, keep_last_layer_in_fp32


def build_estimator(config: dict[str, Any]) -> TopdownPoseEstimator:
    """A top-down estimator, laid out for the tuned path."""
    if str(config.get("type")).rpartition(".")[2] != "TopdownPoseEstimator":
        raise InputError(f"{config.get('type')} is not supported. Use a TopdownPoseEstimator.")
    estimator = MODELS.build(copy.deepcopy(config))
    keep_last_layer_in_fp32(estimator.head)
    return estimator.to(memory_format=torch.channels_last)


def normalise(stock: Any, images: Tensor) -> Tensor:
    """BGR images from 0 to 255, as the data preprocessor `stock` would hand them on."""
    if getattr(stock, "_channel_conversion", False):
        images = images.flip(1)
    if getattr(stock, "_enable_normalize", False):
        images = torch.addcmul(-stock.mean / stock.std, images, 1 / stock.std)
    return images.contiguous(memory_format=torch.channels_last)


def last_stage(output: Any) -> Tensor:
    """A head's final output. Some heads give one for each stage."""
    return output[-1] if isinstance(output, list | tuple) else output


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
        self.adapter = adapter_for(estimator.head)
        self.precision = Precision(precision)
        self.view = RandomView(**(view or {}))
        self.min_crop_area = min_crop_area

    @property
    def reported(self) -> TopdownPoseEstimator:
        """The estimator that validation and tests see."""
        raise NotImplementedError

    def loss(self, **batch: Any) -> dict[str, Tensor]:
        """The named losses of a batch from a `CropDataset`."""
        raise NotImplementedError

    def forward(self, mode: str = "tensor", **batch: Any) -> Any:
        if mode == "loss":
            return self.loss(**batch)
        return self.reported(batch["inputs"], batch.get("data_samples"), mode=mode)

    def val_step(self, data: dict[str, Any]) -> list[PoseDataSample]:
        return self.reported.val_step(data)

    def test_step(self, data: dict[str, Any]) -> list[PoseDataSample]:
        return self.reported.test_step(data)

    def crop(self, crops: View) -> View:
        """The random crop that comes before any view."""
        return random_crop(crops, self.min_crop_area) if self.min_crop_area < 1 else crops

    def augment(self, crops: View, keypoints: Keypoints) -> tuple[View, Keypoints]:
        """A random view to learn from, and the image's `keypoints` in it."""
        crops = self.crop(crops)
        keypoints = crops.restrict(keypoints)
        view = self.view(crops, self.adapter.input_size, hide=keypoints)
        return view, view.to_view(keypoints)

    def run(self, estimator: TopdownPoseEstimator, images: Tensor) -> Tensor:
        """The head's output for (B, 3, H, W) BGR images from 0 to 255."""
        inputs = normalise(estimator.data_preprocessor, images)
        with self.precision.on(images.device):
            output = estimator(inputs, None, mode="tensor")
        return last_stage(output).float().contiguous()

    def check_dataset(self, dataset: Any) -> None:
        """Stop if `dataset` does not fit this model."""
        if not isinstance(dataset, CropDataset):
            raise InputError(
                f"{type(self).__name__} trains on crops. Wrap the {type(dataset).__name__} in "
                "a CropDataset or, to adapt, an UnlabelledDataset."
            )
        if dataset.input_size != self.adapter.input_size:
            raise InputError(
                f"The pipeline crops to {dataset.input_size}, but the model's codec expects "
                f"{self.adapter.input_size}. Give both the same `input_size`."
            )
        keypoints = dataset.metainfo["num_keypoints"]
        channels = getattr(self.reported.head, "out_channels", keypoints)
        if channels != keypoints:
            raise InputError(
                f"The model has {channels} keypoints, but {dataset.origin} has {keypoints}. "
                "Give the data set the model's `metainfo`."
            )
