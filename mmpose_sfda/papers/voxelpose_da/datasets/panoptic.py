"""CMU Panoptic (Joo et al., 2015)."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.logging import print_log
from mmpose.registry import DATASETS

from mmpose_sfda.errors import MissingDataError, check_choice
from mmpose_sfda.io.arrays import parsing
from mmpose_sfda.io.calibration import PANOPTIC_AXES, read_panoptic_rig
from mmpose_sfda.io.download import Download
from mmpose_sfda.io.files import absent_files, read_json
from mmpose_sfda.io.index_cache import cached_index
from mmpose_sfda.rig.frames import Frame, MultiViewDataset
from mmpose_sfda.skeletons.humans import PANOPTIC15

SEQUENCES = dict(
    train="160422_ultimatum1 160224_haggling1 160226_haggling1 161202_haggling1 160906_ian1 "
    "160906_ian2 160906_ian3 160906_band1 160906_band2 160906_band3",
    test="160906_pizza1 160422_haggling1 160906_ian5 160906_band4",
)
_STRIDES = dict(train=3, test=12)
_ROOT_JOINT = 2
# This camera's recording is broken at its source, so no download has it.
_DAMAGED_SEQUENCE, _DAMAGED_VIEW = "160906_band3", "00_03"


def _warn(message: str) -> None:
    print_log(f"Panoptic: {message}", "current", logging.WARNING)


def _pose_files(folder: Path) -> list[Path]:
    """In the order of the frames. Some sequences' archives unpack one folder deeper."""
    found = (sorted(folder.glob(f"hdPose3d_stage1_coco19/{d}[!.]*.json")) for d in ("", "hd/"))
    return max(found, key=len)


def _image(folder: Path, view: str, stamp: str) -> Path | None:
    """In either format that the toolbox extracts. A file that was left empty does not count."""
    paths = (folder / "hdImgs" / view / f"{view}_{stamp}.{kind}" for kind in ("jpg", "png"))
    return next((path for path in paths if not absent_files([path])), None)


def _index_bodies(files: list[Path]) -> dict[str, np.ndarray]:
    owners, poses = [], []
    empty = absent_files(files)
    if empty:
        _warn(f"{len(empty)} empty pose file(s) are passed over, such as {empty[0]}.")
    for number, path in enumerate(files):
        if str(path) in empty:
            continue
        with parsing(path, "`bodies`, each with `joints19`"):
            for body in read_json(path)["bodies"]:
                joints = np.array(body["joints19"], float).reshape(19, 4)[:15]
                if joints[_ROOT_JOINT, 3] > 0.1:
                    xyz = 10 * joints[:, :3] @ PANOPTIC_AXES
                    owners.append(number)
                    poses.append(np.where(joints[:, 3:] > 0.1, xyz, np.nan))
    return dict(files=np.array(owners, int), poses=np.array(poses, np.float32))


@DATASETS.register_module()
class PanopticDataset(MultiViewDataset):
    """Frames that have people, and at least two of the views.

    A training sequence that lacks a camera goes on with the others, or is left out if fewer than
    two remain. The log says so. A test sequence must be whole, or its figures would mislead.

    Args:
        data_root: The folder that holds all the data sets.
        split: `"train"` or `"test"`, which give VoxelPose's `sequences` and `stride`.
        views: The numbers of the HD cameras.
    """

    LAYOUT = PANOPTIC15
    ROOM = dict(size=(8000, 8000, 2000), bins=(80, 80, 20), center=(0, -500, 800))
    INPUT_SIZE = (960, 512)
    DOWNLOAD = Download(
        "Panoptic",
        "https://github.com/CMU-Perceptual-Computing-Lab/panoptic-toolbox",
        ("panoptic", "panoptic-toolbox/data", "panoptic_toolbox/data"),
        """
        <sequence>/calibration_<sequence>.json
        <sequence>/hdPose3d_stage1_coco19/body3DScene_<frame>.json
        <sequence>/hdImgs/00_<view>/00_<view>_<frame>.jpg
        """,
    )

    def __init__(
        self,
        data_root: str | None = None,
        split: str = "train",
        views: Sequence[int] = (3, 12, 23),
        sequences: Sequence[str] | None = None,
        stride: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        check_choice("split", split, SEQUENCES)
        self.root = Path(data_root or "data").expanduser()
        names = [f"00_{view:02d}" for view in views]
        self.frames: list[Frame] = []
        lacking: dict[str, list[str]] = {}
        for sequence in sequences or SEQUENCES[split].split():
            try:
                frames, seen = self._read(sequence, names, stride or _STRIDES[split])
            except MissingDataError:
                if sequences or sequence != _DAMAGED_SEQUENCE:
                    raise
                frames, seen = [], set()  # people often leave it out of their download
            self.frames += frames
            lacking[sequence] = [view for view in names if view not in seen]
        self._check_views(lacking, split)
        self.MAX_PEOPLE = max(len(f.poses) for f in self.frames if f.poses is not None)

    def _check_views(self, lacking: dict[str, list[str]], split: str) -> None:
        """Stop or warn, given each sequence's views that have no image."""
        for sequence, views in lacking.items():
            for view in views:
                cause = f"{sequence} has no image from {view} in a frame with people"
                is_known = (sequence, view) == (_DAMAGED_SEQUENCE, _DAMAGED_VIEW)
                is_nowhere = all(view in each for each in lacking.values())
                if not is_known and (split == "test" or is_nowhere):
                    raise self.DOWNLOAD.missing(self.root, cause)
                remedy = "It is damaged at its source" if is_known else "Extract it, if you can"
                _warn(f"{cause}. {remedy}. Frames that still have two views are used.")
        if not self.frames:
            raise self.DOWNLOAD.missing(self.root, "no frame has people and two of the views")

    def _read(self, sequence: str, views: list[str], stride: int) -> tuple[list[Frame], set[str]]:
        """The sequence's frames, and the views that have an image."""
        calibration = self.DOWNLOAD.find(self.root, f"{sequence}/calibration_{sequence}.json")
        folder, rig = calibration.parent, read_panoptic_rig(calibration, views)
        if not (files := _pose_files(folder)[::stride]):
            cause = f"{folder} has no poses: run the toolbox's scripts/extractAll.sh on it"
            raise self.DOWNLOAD.missing(self.root, cause)
        index = cached_index(folder, stride, files, lambda: _index_bodies(files))
        numbers, starts = np.unique(index["files"], return_index=True)
        frames, seen = [], set[str]()
        for number, poses in zip(numbers, np.split(index["poses"], starts[1:])):
            stamp = files[number].stem.rpartition("_")[2]
            images = [_image(folder, view, stamp) for view in views]
            seen.update(view for view, image in zip(views, images) if image)
            if len(images) - images.count(None) >= 2:
                frames.append(Frame(f"{sequence}_{stamp}", rig, images, poses))
        return frames, seen

    def __len__(self) -> int:
        return len(self.frames)

    def frame(self, index: int) -> Frame:
        return self.frames[index]
