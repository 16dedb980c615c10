"""The Synthetic Animal data set (Mu et al., 2020)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmpose.registry import DATASETS

from mmpose_sfda.io.arrays import parsing, read_npy
from mmpose_sfda.io.download import Download
from mmpose_sfda.io.index_cache import cached_index
from mmpose_sfda.papers.maps.datasets.base import (
    SPECIES_IDS,
    NativeDataset,
    bounds,
    instance,
    known_species,
)
from mmpose_sfda.skeletons.animals import ANIMAL14, ANIMAL18

# The mesh vertex of each keypoint.
# fmt: off
VERTICES = dict(
    hound=[2028, 2580, 878, 977, 1541, 1734, 799, 1575, 1446, 602, 780, 1580, 466, 631],
    sheep=[2046, 1944, 1875, 1900, 1868, 1894, 173, 1829, 1422, 821, 622, 575, 1370, 716],
    horse=[1718, 1684, 1271, 1634, 1650, 1643, 1659, 925, 392, 564, 993, 726, 1585, 1556, 427,
           1548, 967, 877],
    tiger=[2753, 2679, 2032, 1451, 1287, 3085, 1632, 229, 1441, 1280, 2201, 1662, 266, 158, 270,
           152, 219, 129],
)
# fmt: on


def _index_meshes(files: list[Path], vertices: list[int]) -> dict[str, np.ndarray]:
    boxes, keypoints = [], []
    for path in files:
        with parsing(path, "(x, y, visible) for every vertex of the mesh"):
            mesh = read_npy(path)[:, :2]
            boxes.append(bounds(mesh))
            keypoints.append(mesh[vertices])
    return dict(boxes=np.array(boxes, np.float32), keypoints=np.array(keypoints, np.float32))


class _SynAnimalDataset(NativeDataset):
    SPECIES: tuple[str, ...]
    DOWNLOAD = Download(
        "SynAnimal",
        "https://github.com/JitengMu/Learning-from-Synthetic-Animals",
        ("synthetic_animal",),
        """
        <species>_combineds5r5_texture/<name>img.png and <name>kpts.npy
        """,
    )

    def __init__(self, species: Sequence[str] | None = None, **options: Any) -> None:
        self.species = known_species(species or self.SPECIES, self.SPECIES)
        super().__init__(**options)

    def read_instances(self) -> list[dict[str, Any]]:
        return [each for name in self.species for each in self._read(name)]

    def _read(self, species: str) -> list[dict[str, Any]]:
        folder = self.DOWNLOAD.find(self.root, f"{species}_combineds5r5_texture")
        images = sorted(path for path in folder.glob("*img.png") if not path.name.startswith("."))
        if not images:
            raise self.DOWNLOAD.missing(self.root, f"{folder} holds no *img.png")
        meshes = [path.with_name(path.name.removesuffix("img.png") + "kpts.npy") for path in images]
        self.DOWNLOAD.require(self.root, meshes)
        vertices = VERTICES[species]
        index = cached_index(folder, vertices, meshes, lambda: _index_meshes(meshes, vertices))
        # Never test_idxs.npy: it overlaps the training set.
        part = "train" if self.split == "train" else "valid"
        name = f"synthetic_animal/{folder.name}/{part}_idxs.npy"
        category = SPECIES_IDS[species]
        return [
            instance(images[i], index["boxes"][i], index["keypoints"][i], category_id=category)
            for i in self.split_indices(name, np.arange(len(images)), 0.2)
        ]


@DATASETS.register_module()
class SynAnimal14Dataset(_SynAnimalDataset):
    """Hound and sheep, in AnimalPose's 14 keypoints. Occluded keypoints count."""

    METAINFO = ANIMAL14.metainfo()
    SPECIES = ("hound", "sheep")


@DATASETS.register_module()
class SynAnimal18Dataset(_SynAnimalDataset):
    """Horse and tiger, in TigDog's 18 keypoints. Occluded keypoints count."""

    METAINFO = ANIMAL18.metainfo()
    SPECIES = ("horse", "tiger")
