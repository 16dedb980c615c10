"""Turns any top-down data set into plain crops, of which the model makes its random views."""

from typing import Any

import cv2
import numpy as np
import torch
from mmpose.datasets.transforms import TopdownAffine
from mmpose.registry import DATASETS
from mmpose.structures.bbox import get_udp_warp_matrix, get_warp_matrix
from torch.utils.data import Dataset, get_worker_info

from mmpose_sfda.datasets.building import build_dataset
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.views import Keypoints, View

# All that says where an instance is. No other key reaches an unlabelled pipeline.
_PLACE_KEYS = ("img", "img_path", "bbox", "bbox_center", "bbox_scale")


@DATASETS.register_module()
class CropDataset(Dataset):
    """Each instance as `dict(index, view, keypoints)`, for `default_collate`.

    Args:
        dataset: A top-down data set with its *test* pipeline. The steps before `TopdownAffine`
            run, and that step gives the crop's size.
        context: The crop's side over the model input's. Above 1, views that zoom out or rotate
            show the real surroundings where they would show black.
        cache_mb: Memory for decoded crops, shared among the workers.
    """

    def __init__(self, dataset: dict[str, Any], context: float = 1.0, cache_mb: int = 1024) -> None:
        self.dataset = build_dataset(dataset)
        self.origin = getattr(self.dataset, "ann_file", None) or dataset["type"]
        steps = self.dataset.pipeline.transforms
        at = next((i for i, step in enumerate(steps) if isinstance(step, TopdownAffine)), None)
        if at is None:
            raise InputError(
                f"The pipeline of {self.origin} has no TopdownAffine. Only top-down models are "
                "supported: give the data set the model's test pipeline."
            )
        if context < 1:
            raise InputError(f"`context` must be at least 1, not {context}.")
        self._steps, self._affine = steps[:at], steps[at]
        self.input_size = tuple(self._affine.input_size)
        self._margin = np.round(np.array(self.input_size) * (context - 1) / 2).astype(int)
        self._flip_indices = torch.tensor(self.metainfo["flip_indices"])
        self._cache_bytes = cache_mb << 20
        self._cache: dict[int, dict[str, Any]] = {}

    @property
    def metainfo(self) -> dict[str, Any]:
        """The wrapped data set's."""
        return self.dataset.metainfo

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int | dict[str, int]) -> dict[str, Any]:
        """One instance, or several by name when a sampler draws for several streams."""
        if isinstance(index, dict):
            return {name: self[each] for name, each in index.items()}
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
        place = {key: info[key] for key in _PLACE_KEYS if key in info}
        try:
            for step in self._steps:
                place = step(place)
        except (OSError, AssertionError, cv2.error) as error:
            raise InputError(
                f"Cannot read the image {info.get('img_path')}. Replace it, or take it out of "
                f"{self.origin}."
            ) from error
        width, height = self.input_size
        scale = self._affine._fix_aspect_ratio(place["bbox_scale"], width / height)
        make = get_udp_warp_matrix if self._affine.use_udp else get_warp_matrix
        matrix = np.eye(3, dtype=np.float32)
        matrix[:2] = make(place["bbox_center"][0], scale[0], 0.0, self.input_size)
        matrix[:2, 2] += self._margin
        size = (self.input_size + 2 * self._margin).tolist()
        image = torch.from_numpy(cv2.warpAffine(place["img"], matrix[:2], size))
        return View(image.permute(2, 0, 1).contiguous(), torch.tensor(matrix), self._flip_indices)


@DATASETS.register_module()
class UnlabelledDataset(CropDataset):
    """Each instance as `dict(index, view)`. Labels in the wrapped data set never get out."""

    def _load(self, info: dict[str, Any]) -> dict[str, Any]:
        return dict(view=self._crop(info))
