"""Crops that were cut once and kept on disk, so that training never decodes a video."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmpose.datasets.datasets.utils import parse_pose_metainfo
from mmpose.registry import DATASETS

from mmpose_sfda.adaptation.datasets.crops import Crops
from mmpose_sfda.errors import InputError, check_version
from mmpose_sfda.geometry.views import Keypoints, View
from mmpose_sfda.io.arrays import parsing
from mmpose_sfda.io.files import atomic

FORMAT_VERSION = 1


def store_crops(
    path: Path, batches: Iterable[tuple[np.ndarray, View]], input_size: tuple[int, int]
) -> int:
    """Write the index `path` (.npz) and the pixels beside it (.bin). Returns the crops' count."""
    rows, matrices = [], []
    with atomic(path.with_suffix(".bin")) as scratch, scratch.open("wb") as file:
        for some, view in batches:
            file.write(view.images.numpy().tobytes())
            rows.append(some)
            matrices.append(view.matrix.numpy())
    if rows:
        with atomic(path) as scratch:
            np.savez(
                scratch,
                version=FORMAT_VERSION,
                rows=np.concatenate(rows),
                matrices=np.concatenate(matrices),
                shape=view.images.shape[1:],
                input_size=input_size,
            )
    return sum(map(len, rows))


@DATASETS.register_module()
class StoredCropDataset(Crops):
    """The crops that `mmpose-sfda adapt` left at `path`, a .npz file.

    Args:
        pipeline: The test pipeline that cut them. It is kept for `mmpose-sfda export`.
    """

    def __init__(self, path: str, metainfo: dict[str, Any], pipeline: Any = None) -> None:
        self.origin, self._pixels = path, Path(path).with_suffix(".bin")
        self.metainfo = parse_pose_metainfo(metainfo)
        with parsing(Path(path), "the index of a run's crops"), np.load(path) as index:
            check_version(int(index["version"]), FORMAT_VERSION, path)
            self.rows, self._matrices = index["rows"], index["matrices"]
            self._shape, self.input_size = index["shape"], tuple(index["input_size"].tolist())
        size = self._pixels.stat().st_size if self._pixels.exists() else 0
        if size != len(self) * self._shape.prod():
            raise InputError(f"{self._pixels} is missing or cut short. Adapt into a new folder.")
        self._flip_indices = torch.tensor(self.metainfo["flip_indices"])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        count = int(self._shape.prod())
        pixels = np.fromfile(self._pixels, np.uint8, count, offset=index * count)
        images = torch.from_numpy(pixels.reshape(self._shape))
        view = View(images, torch.tensor(self._matrices[index]), self._flip_indices)
        if "keypoints" not in self.rows.dtype.names:
            return dict(index=index, view=view)
        labels = torch.tensor(self.rows["keypoints"][index].copy())
        valid = labels[:, 2] > 0
        return dict(
            index=index, view=view, keypoints=Keypoints(labels[:, :2], valid.float(), valid)
        )
