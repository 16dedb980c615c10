"""Campus and Shelf (Belagiannis et al., 2014), with VoxelPose's calibration files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmpose.registry import DATASETS

from mmpose_sfda.errors import check_choice
from mmpose_sfda.io.arrays import parsing, read_mat, read_pickle
from mmpose_sfda.io.calibration import read_voxelpose_rig
from mmpose_sfda.io.download import Download
from mmpose_sfda.rig.frames import Frame, MultiViewDataset
from mmpose_sfda.skeletons.humans import COCO17, SHELF14

_ORIGIN = (
    "http://campar.in.tum.de/Chair/MultiHumanPose, and the calibration and detections from "
    "data/ of https://github.com/microsoft/voxelpose-pytorch"
)


def read_actors(path: Path, frames: Sequence[int]) -> np.ndarray:
    """(frames, actors, 14, 3) millimetres from an actorsGT.mat; NaN where an actor is absent."""
    with parsing(path, f"`actor3D` up to frame {max(frames)}"):
        actors = read_mat(path, "actor3D").ravel()
        poses = np.full((len(frames), len(actors), 14, 3), np.nan, np.float32)
        for row, frame in enumerate(frames):
            for column, actor in enumerate(actors):
                if actor[frame, 0].size:
                    poses[row, column] = 1000 * actor[frame, 0]
    return poses


class _ActorsDataset(MultiViewDataset):
    """The test frames with their labels, or all other frames with none.

    Args:
        data_root: The folder that holds all the data sets.
        split: `"train"`, which never opens the labels, or `"test"`.
        views: The cameras' numbers. Default: all.
        test_frames: Ranges of (first, last) frame, in place of the usual ones.
        detections: VoxelPose's pickle of 2D poses in the data set's folder, in place of images.
    """

    LAYOUT, DETECTION_LAYOUT = SHELF14, COCO17
    DOWNLOAD: Download
    IMAGE: str
    IMAGE_SIZE: tuple[int, int]
    TEST_FRAMES: Sequence[tuple[int, int]]

    def __init__(
        self,
        data_root: str | None = None,
        split: str = "train",
        views: Sequence[int] | None = None,
        test_frames: Sequence[tuple[int, int]] | None = None,
        detections: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        check_choice("split", split, ("train", "test"))
        root = Path(data_root or "data").expanduser()
        calibration = self.DOWNLOAD.find(root, f"calibration_{self.DOWNLOAD.name.lower()}.json")
        folder = calibration.parent
        names = None if views is None else [str(view) for view in views]
        self.rig = read_voxelpose_rig(calibration, self.IMAGE_SIZE, names)
        self.detected = detections is not None
        if detections is None:
            self.views = self._images(folder)
        else:
            self.DOWNLOAD.require(root, [folder / detections])
            self.views = self._detections(folder / detections)

        tested = [n for a, b in test_frames or self.TEST_FRAMES for n in range(a, b + 1)]
        seen = {n for view in self.views for n in view if sum(n in v for v in self.views) >= 2}
        self.numbers = tested if split == "test" else sorted(seen - set(tested))
        for name, view in zip(self.rig.names, self.views):
            if not view.keys() & set(self.numbers):
                raise self.DOWNLOAD.missing(root, f"camera {name} has no {split} frame")
        if not self.detected and (unseen := sorted(set(self.numbers) - seen)):
            cause = f"{len(unseen)} test frame(s) have under two images, such as {unseen[0]}"
            raise self.DOWNLOAD.missing(root, cause)
        self.poses = None
        if split == "test" and self.labelled:
            self.DOWNLOAD.require(root, [folder / "actorsGT.mat"])
            self.poses = read_actors(folder / "actorsGT.mat", self.numbers)

    def _images(self, folder: Path) -> list[dict[int, Any]]:
        views = []
        for name in self.rig.names:
            start = self.IMAGE.format(view=name)
            paths = (folder / f"Camera{name}").glob(f"{start}*.png")
            stems = {path.stem.removeprefix(start): path for path in paths}
            views.append({int(stem): path for stem, path in stems.items() if stem.isdecimal()})
        return views

    def _detections(self, path: Path) -> list[dict[int, Any]]:
        views: dict[str, dict[int, Any]] = {name: {} for name in self.rig.names}
        with parsing(path, "lists of {pred: 17 x 3} under keys of <camera>_<frame>"):
            for key, people in read_pickle(path).items():
                name, _, number = key.partition("_")
                poses = np.array([each["pred"] for each in people], np.float32).reshape(-1, 17, 3)
                views.get(name, {})[int(number)] = poses
                self.MAX_PEOPLE = max(self.MAX_PEOPLE, len(poses))
        return list(views.values())

    def __len__(self) -> int:
        return len(self.numbers)

    def frame(self, index: int) -> Frame:
        number = self.numbers[index]
        views = [view.get(number) for view in self.views]
        return Frame(
            f"{self.DOWNLOAD.name.lower()}_{number:05d}",
            self.rig,
            [None] * len(views) if self.detected else views,
            None if self.poses is None else self.poses[index],
            views if self.detected else None,
        )


@DATASETS.register_module()
class CampusDataset(_ActorsDataset):
    """Three cameras outdoors. The room's voxels are as large as Panoptic's."""

    ROOM = dict(size=(12000, 12000, 2000), bins=(120, 120, 20), center=(3000, 4500, 1000))
    IMAGE, IMAGE_SIZE, INPUT_SIZE = "campus4-c{view}-", (360, 288), (800, 640)
    TEST_FRAMES = ((350, 470), (650, 750))
    DOWNLOAD = Download(
        "Campus",
        _ORIGIN,
        ("CampusSeq1", "campus"),
        """
        calibration_campus.json
        actorsGT.mat
        Camera<k>/campus4-c<k>-00000.png ...
        """,
    )


@DATASETS.register_module()
class ShelfDataset(_ActorsDataset):
    """Five cameras indoors."""

    ROOM = dict(size=(8000, 8000, 2000), bins=(80, 80, 20), center=(450, -320, 800))
    IMAGE, IMAGE_SIZE, INPUT_SIZE = "img_", (1032, 776), (800, 608)
    TEST_FRAMES = ((300, 600),)
    DOWNLOAD = Download(
        "Shelf",
        _ORIGIN,
        ("Shelf", "shelf"),
        """
        calibration_shelf.json
        actorsGT.mat
        Camera<k>/img_000000.png ...
        """,
    )
