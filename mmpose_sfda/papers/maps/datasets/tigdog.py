"""TigDog (Del Pero et al., 2016)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmpose.registry import DATASETS

from mmpose_sfda.io.arrays import parsing, read_mat
from mmpose_sfda.io.download import Download
from mmpose_sfda.io.index_cache import cached_index
from mmpose_sfda.papers.maps.datasets.base import (
    SPECIES_IDS,
    NativeDataset,
    instance,
    known_species,
)
from mmpose_sfda.skeletons.animals import ANIMAL18

_ORDER = dict(horse=list(range(18)), tiger=[*range(8), 14, 15, 16, 17, 12, 13, 8, 9, 10, 11])
_TEST_SHARE = dict(horse=1772 / 10152, tiger=1765 / 8288)  # as published
_MARGIN = 15


def _index_shots(ranges: Path, landmarks: Path) -> dict[str, np.ndarray]:
    rows, points = [], []
    with parsing(ranges, "rows of (shot, first frame, last frame)"):
        shots = read_mat(ranges, "ranges")[:, :3].astype(int).tolist()
    for shot, first, last in shots:
        path = landmarks / f"{shot}.mat"
        if not path.is_file():
            continue
        with parsing(path, f"the landmarks of frames {first} to {last}"):
            frames = read_mat(path, "landmarks")
            for frame in range(first, last + 1):
                entry = frames[frame - first][0][0][0]
                points.append(np.c_[entry[0], entry[1]][np.arange(18)])
                rows.append((shot, frame))
    return dict(rows=np.array(rows, int).reshape(-1, 2), points=np.array(points, np.float32))


@DATASETS.register_module()
class TigDogDataset(NativeDataset):
    """Video frames of horses and tigers, in 18 keypoints. The splits keep shots whole."""

    METAINFO = ANIMAL18.metainfo()
    DOWNLOAD = Download(
        "TigDog",
        "http://calvin-vision.net/datasets/tigdog/",
        ("behaviorDiscovery2.0",),
        """
        ranges/<species>/ranges.mat
        landmarks/<species>/<shot>.mat
        <species>/00000001.jpg ...
        """,
    )

    def __init__(self, species: Sequence[str] = ("horse", "tiger"), **options: Any) -> None:
        self.species = known_species(species, list(_ORDER))
        super().__init__(**options)

    def read_instances(self) -> list[dict[str, Any]]:
        return [each for name in self.species for each in self._read(name)]

    def _read(self, species: str) -> list[dict[str, Any]]:
        ranges = self.DOWNLOAD.find(self.root, f"ranges/{species}/ranges.mat")
        folder = ranges.parents[2]
        landmarks = folder / "landmarks" / species
        files = [ranges, *sorted(landmarks.glob("*.mat"))]
        index = cached_index(folder, species, files, lambda: _index_shots(ranges, landmarks))
        shots, frames = index["rows"].T
        if not len(shots):
            raise self.DOWNLOAD.missing(self.root, f"{landmarks} holds no shot's landmarks")
        part = "train" if self.split == "train" else "valid"
        name = f"real_animal/{species}/{part}_idxs_by_video.npy"
        instances = []
        for i in self.split_indices(name, shots, _TEST_SHARE[species]):
            points = index["points"][i, _ORDER[species]]
            xs, ys = (values[values > 0] for values in points.T[:2])  # not by the flag
            if xs.size and ys.size:
                box = (
                    xs.min() - _MARGIN,
                    ys.min() - _MARGIN,
                    xs.max() + _MARGIN,
                    ys.max() + _MARGIN,
                )
                image = folder / species / f"{frames[i]:08d}.jpg"
                category = SPECIES_IDS[species]
                instances.append(
                    instance(image, box, points[:, :2], points[:, 2], category_id=category)
                )
        return instances
