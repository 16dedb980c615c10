"""Turns any top-down data set into plain crops, of which the model makes its random views."""

from typing import Any

import cv2
import torch
from mmpose.registry import DATASETS
from torch.utils.data import Dataset, get_worker_info

from mmpose_sfda.adaptation.datasets.cropper import Cropper
from mmpose_sfda.engine.datasets import build_dataset
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.views import Keypoints, View


class Crops(Dataset):
    """Each instance as `dict(index, view)`, and its `keypoints` if labelled."""

    origin: Any  # for messages
    metainfo: dict[str, Any]
    input_size: tuple[int, int]

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, index: int) -> dict[str, Any]:
        raise NotImplementedError


@DATASETS.register_module()
class CropDataset(Crops):
    """The labelled crops of a data set, for `default_collate`.

    Args:
        dataset: A top-down data set with its *test* pipeline, or its config.
        context: See `Cropper`.
        cache_mb: Memory for decoded crops, shared among the workers.
    """

    def __init__(self, dataset: Any, context: float = 1.0, cache_mb: int = 1024) -> None:
        self.dataset = build_dataset(dataset) if isinstance(dataset, dict | None) else dataset
        self.origin = getattr(self.dataset, "ann_file", None) or type(self.dataset).__name__
        self.metainfo = self.dataset.metainfo
        steps = self.dataset.pipeline.transforms
        self._cropper = Cropper(steps, self.metainfo["flip_indices"], context, self.origin)
        self.input_size = self._cropper.input_size
        self._cache_bytes = cache_mb << 20
        self._cache: dict[int, dict[str, Any]] = {}

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> dict[str, Any]:
        if index in self._cache:
            return self._cache[index]
        item = dict(index=index, **self._load(self.dataset.get_data_info(index)))
        worker = get_worker_info()
        copies = worker.num_workers if worker else 1
        if (len(self._cache) + 1) * item["view"].images.numel() * copies <= self._cache_bytes:
            self._cache[index] = item
        return item

    def _load(self, info: dict[str, Any]) -> dict[str, Any]:
        xy = torch.tensor(info["keypoints"][0], dtype=torch.float32)
        valid = torch.tensor(info["keypoints_visible"][0] > 0)
        return dict(view=self._crop(info), keypoints=Keypoints(xy, valid.float(), valid))

    def _crop(self, info: dict[str, Any]) -> View:
        try:
            return self._cropper(info)
        except (OSError, AssertionError, cv2.error) as error:
            raise InputError(
                f"Cannot read the image {info.get('img_path')}. Replace it, or take it out of "
                f"{self.origin}."
            ) from error


@DATASETS.register_module()
class UnlabelledDataset(CropDataset):
    """Crops alone. Labels in the wrapped data set never get out."""

    def _load(self, info: dict[str, Any]) -> dict[str, Any]:
        return dict(view=self._crop(info))
