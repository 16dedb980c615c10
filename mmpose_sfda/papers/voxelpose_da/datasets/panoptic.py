"""CMU Panoptic (Joo et al., 2015)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmpose.registry import DATASETS

from mmpose_sfda.errors import check_choice
from mmpose_sfda.io.arrays import parsing
from mmpose_sfda.io.calibration import PANOPTIC_AXES, read_panoptic_rig
from mmpose_sfda.io.download import Download
from mmpose_sfda.io.files import read_json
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


def _index_bodies(files: list[Path]) -> dict[str, np.ndarray]:
    owners, poses = [], []
    for number, path in enumerate(files):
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
        self.frames = [
            frame
            for sequence in sequences or SEQUENCES[split].split()
            for frame in self._read(sequence, names, stride or _STRIDES[split])
        ]
        self.MAX_PEOPLE = max(len(f.poses) for f in self.frames if f.poses is not None)

    def _read(self, sequence: str, views: list[str], stride: int) -> list[Frame]:
        calibration = self.DOWNLOAD.find(self.root, f"{sequence}/calibration_{sequence}.json")
        folder, rig = calibration.parent, read_panoptic_rig(calibration, views)
        files = sorted(folder.glob("hdPose3d_stage1_coco19/[!.]*.json"))[::stride]
        index = cached_index(folder, stride, files, lambda: _index_bodies(files))
        numbers, starts = np.unique(index["files"], return_index=True)
        frames = []
        for number, poses in zip(numbers, np.split(index["poses"], starts[1:])):
            stamp = files[number].stem.rpartition("_")[2]
            paths = [folder / "hdImgs" / view / f"{view}_{stamp}.jpg" for view in views]
            images = [path if path.is_file() else None for path in paths]
            if len(images) - images.count(None) >= 2:
                frames.append(Frame(f"{sequence}_{stamp}", rig, images, poses))
        for number, view in enumerate(views):
            if not any(frame.images[number] for frame in frames):
                cause = f"{folder} has no frame with poses, an image from {view} and one more"
                raise self.DOWNLOAD.missing(self.root, cause)
        return frames

    def __len__(self) -> int:
        return len(self.frames)

    def frame(self, index: int) -> Frame:
        return self.frames[index]
