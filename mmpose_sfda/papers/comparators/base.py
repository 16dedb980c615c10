"""What the 2D comparators share: heatmap networks with their features, and source images."""

from typing import Any, NamedTuple

import torch
from mmpose.models import HeatmapHead
from mmpose.registry import DATASETS
from torch import Tensor
from torch.utils.data import DataLoader, default_collate

from mmpose_sfda.adaptation.adapters import HeatmapAdapter
from mmpose_sfda.adaptation.datasets.crops import CropDataset, UnlabelledDataset
from mmpose_sfda.adaptation.estimators import keypoint_head
from mmpose_sfda.adaptation.losses.base import Loss, Step
from mmpose_sfda.adaptation.wrapper import EstimatorWrapper
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry import affine
from mmpose_sfda.geometry.views import Keypoints, View
from mmpose_sfda.papers.maps.warping import with_sides_of


class Features(NamedTuple):
    """What a heatmap network makes of B images."""

    backbone: Tensor  # (B, C, h, w) the backbone's last feature map
    head: Tensor  # (B, D, H, W) what the head's last layer reads
    heatmaps: Tensor  # (B, K, H, W)


def features_of(model: EstimatorWrapper, network: Any, images: Tensor) -> Features:
    """Run `network`, the student or the teacher of `model`, and keep its features."""
    kept: list[Tensor] = []
    last_layer = keypoint_head(network).get_submodule("final_layer")
    with (
        network.backbone.register_forward_hook(lambda _, __, levels: kept.append(levels[-1])),
        last_layer.register_forward_pre_hook(lambda _, inputs: kept.append(inputs[0])),
    ):
        heatmaps = model.run(network, images)
    return Features(kept[0].float(), kept[1].float(), heatmaps)


def aligned(maps: Tensor, seen: View, wanted: View, stride: list[float]) -> Tensor:
    """(B, C, H, W) maps of the view `seen`, resampled to lie over the view `wanted`.

    `stride` is a cell's width and height in the views' pixels. What `seen` lacks is 0.
    """
    to_pixels = torch.diag(maps.new_tensor([*stride, 1]))
    between = affine.invert(to_pixels) @ wanted.matrix @ affine.invert(seen.matrix) @ to_pixels
    return affine.warp(maps, between, (maps.shape[3], maps.shape[2]))


def aligned_heatmaps(heatmaps: Tensor, seen: View, wanted: View, adapter: Any) -> Tensor:
    """As `aligned`. If one of the two views is mirrored, left and right swap too."""
    return aligned(with_sides_of(heatmaps, seen, wanted), seen, wanted, adapter.stride)


@DATASETS.register_module()
class TargetWithSourceDataset(UnlabelledDataset):
    """The target's unlabelled crops. Beside them it holds the labelled `source`, for a loss.

    Args:
        dataset: The target, as for `UnlabelledDataset`.
        source: The source domain's top-down data set with its *test* pipeline, or its config.
    """

    def __init__(
        self, dataset: Any, source: Any, context: float = 1.0, cache_mb: int = 1024
    ) -> None:
        super().__init__(dataset, context, cache_mb)
        self.source = CropDataset(source, context, cache_mb)
        own, other = (
            (each.input_size, list(each.metainfo["flip_indices"])) for each in (self, self.source)
        )
        if own != other:
            raise InputError(
                f"The source {self.source.origin} has other keypoints or another crop size than "
                f"the target {self.origin}. Give both the model's `metainfo` and pipeline."
            )


class Comparator(Loss):
    """A whole method as one loss of a `TeacherStudent`, for a model with a `HeatmapHead`."""

    uses_source = True  # whether it trains on labelled source images
    adapter: HeatmapAdapter

    def attach(self, model: EstimatorWrapper) -> None:
        head = keypoint_head(model.reported)
        if not (isinstance(head, HeatmapHead) and isinstance(model.adapter, HeatmapAdapter)):
            raise InputError(
                f"{type(self).__name__} is defined on the heatmaps of a HeatmapHead, with an MSRA "
                f"or UDP codec. This model has a {type(head).__name__}: use MAPS or the default."
            )
        self.adapter = model.adapter

    def check(self, loader: DataLoader) -> None:
        if not self.uses_source:
            return
        if not isinstance(loader.dataset, TargetWithSourceDataset):
            raise InputError(
                f"{type(self).__name__} needs labelled source images. Run it with tools/train.py, "
                "on a `train_dataloader.dataset` of the type TargetWithSourceDataset."
            )
        self.source = loader.dataset.source

    def source_batch(self, step: Step) -> tuple[View, Keypoints]:
        """Random views of as many source crops as the step has target crops, and their labels."""
        drawn = torch.randint(len(self.source), (len(step.target["view"].images),)).tolist()
        batch = step.model.data_preprocessor(default_collate([self.source[i] for i in drawn]))
        return step.model.augment(batch["view"], batch["keypoints"])

    @staticmethod
    @torch.no_grad()
    def channels(model: EstimatorWrapper) -> tuple[int, ...]:
        """How many channels each of the `Features` of `model` has."""
        blank = torch.zeros(1, 3, *model.adapter.input_size[::-1])
        return tuple(each.shape[1] for each in features_of(model, model.reported, blank))
