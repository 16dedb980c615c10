"""AnimalPose (Cao et al., 2019)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmpose.datasets.datasets import AnimalPoseDataset
from mmpose.registry import DATASETS

from mmpose_sfda.io.arrays import parsing
from mmpose_sfda.io.download import Download
from mmpose_sfda.io.files import read_json
from mmpose_sfda.papers.maps.datasets.base import (
    SPECIES_IDS,
    NativeDataset,
    instance,
    known_species,
)
from mmpose_sfda.papers.maps.datasets.converted import read_converted
from mmpose_sfda.papers.maps.datasets.splits import seeded_split
from mmpose_sfda.skeletons.animals import ANIMAL14

_FROM_NATIVE = [0, 1, 13, 14, 15, 16, 9, 10, 11, 12, 5, 6, 7, 8]
_FROM_MMPOSE = [0, 1, 16, 17, 18, 19, 12, 13, 14, 15, 8, 9, 10, 11]


@DATASETS.register_module()
class NativeAnimalPoseDataset(NativeDataset):
    """14 of the 20 keypoints. `ann_file` may name the native file or one in MMPose's form.

    MMPose's form does not say which animal is which, so it is used whole.
    """

    METAINFO = ANIMAL14.metainfo()
    CLIP_TO_IMAGE = False
    DOWNLOAD = Download(
        "AnimalPose",
        "https://sites.google.com/view/animal-pose/",
        ("animal-pose", "animalpose"),
        """
        keypoints.json
        images/2007_000063.jpg ...
        or MMPose's annotations/animalpose_{trainval,test}.json, with the images that they name
        """,
    )

    def __init__(self, species: Sequence[str] = ("dog", "sheep"), **options: Any) -> None:
        self.species = known_species(species, ("dog", "cat", "sheep", "horse", "cow"))
        super().__init__(**options)

    def read_instances(self) -> list[dict[str, Any]]:
        part = "trainval" if self.split == "train" else "test"
        path = self.annotations("keypoints.json", f"annotations/animalpose_{part}.json")
        with parsing(path, "AnimalPose's images and annotations"):
            data = read_json(path)
            if isinstance(data["images"], list):
                return self._converted(path)
            return [each for name in self.species for each in self._native(path, data, name)]

    def _native(self, path: Path, data: dict[str, Any], species: str) -> list[dict[str, Any]]:
        category = SPECIES_IDS[species]
        animals: Any = self.published(f"real_animal_pose/{species}/{self.split}_anno.npy")
        if animals is None:
            animals = [each for each in data["annotations"] if each["category_id"] == category]
            images = np.array([each["image_id"] for each in animals])
            animals = [animals[i] for i in seeded_split(images, 0.2, self.split)]
        instances = []
        for animal in animals:
            points = np.array(animal["keypoints"])[_FROM_NATIVE]
            image = path.parent / "images" / data["images"][str(animal["image_id"])]
            instances.append(
                instance(image, animal["bbox"], points[:, :2], points[:, 2], category_id=category)
            )
        return instances

    def _converted(self, path: Path) -> list[dict[str, Any]]:
        self.note("is in MMPose's form, which has no species: the figures are not the paper's")
        return [
            instance(
                each["img_path"],
                each["bbox"],
                each["keypoints"][0, _FROM_MMPOSE],
                each["keypoints_visible"][0, _FROM_MMPOSE],
                category_id=0,
            )
            for each in read_converted(path, AnimalPoseDataset)
        ]
