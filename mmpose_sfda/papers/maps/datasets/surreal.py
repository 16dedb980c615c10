"""SURREAL (Varol et al., 2017), as first released or in RegDA's preprocessed crops."""

from pathlib import Path
from typing import Any

import numpy as np
from mmpose.registry import DATASETS

from mmpose_sfda.io.arrays import parsing, read_mat
from mmpose_sfda.io.download import Download
from mmpose_sfda.io.files import read_json
from mmpose_sfda.io.index_cache import cached_index
from mmpose_sfda.io.videos import read_frame
from mmpose_sfda.papers.maps.datasets.base import WHOLE_IMAGE, NativeDataset, bounds, instance
from mmpose_sfda.papers.maps.datasets.splits import shuffled_cut

# Never map these by SMPL's names: the images are mirrored against them. The papers take the
# collars, 13 and 14, for shoulders.
_TO_MPII = [7, 4, 1, 2, 5, 8, 0, 9, 12, 15, 20, 18, 13, 14, 19, 21]
_FRAME_SIZE = (320, 240)
_PADDING = 1.25
_MAX_TEST_FRAMES = 3200


def _index_clips(files: list[Path], stride: int) -> dict[str, np.ndarray]:
    clips, frames, joints = [], [], []
    for number, path in enumerate(files):
        with parsing(path, "`joints2D` of shape (2, 24, frames)"):
            xy = read_mat(path, "joints2D").reshape(2, 24, -1).T.astype(np.float32)
        shown = ((xy >= 0) & (xy < _FRAME_SIZE)).all(axis=-1).mean(axis=-1)
        kept = [frame for frame in range(0, len(xy), stride) if shown[frame] >= 0.5]
        clips += [number] * len(kept)
        frames += kept
        joints.append(xy[kept])
    return dict(clips=np.array(clips), frames=np.array(frames), joints=np.concatenate(joints))


@DATASETS.register_module()
class SURREALDataset(NativeDataset):
    """Crops in MPII's 16 keypoints. The preprocessed form is used where both exist.

    Args:
        frame_stride: Of the original videos, every so many frames are taken, if they show at
            least half the joints. Their boxes are 1.25 times the joints' extent.
    """

    METAINFO = dict(from_file="configs/_base_/datasets/mpii.py")
    DOWNLOAD = Download(
        "SURREAL",
        "https://www.di.ens.fr/willow/research/surreal/data/",
        ("surreal", "SURREAL/data", "SURREAL"),
        """
        cmu/{train,test}/run<k>/<sequence>/<sequence>_c0001.mp4 and _c0001_info.mat
        or, preprocessed: {train,test}/run{0,1,2}.json and {train,test}/run{0,1,2}/<name>
        """,
    )

    def __init__(self, frame_stride: int = 10, **options: Any) -> None:
        self.frame_stride = frame_stride
        super().__init__(**options)

    def read_instances(self) -> list[dict[str, Any]]:
        path = self.DOWNLOAD.find(self.root, f"{self.split}/run0.json", f"cmu/{self.split}")
        return self._original(path) if path.is_dir() else self._preprocessed(path.parent)

    def _preprocessed(self, folder: Path) -> list[dict[str, Any]]:
        files = [folder / f"run{run}.json" for run in range(3)]
        self.DOWNLOAD.require(self.root, files)
        instances = []
        for path in files:
            with parsing(path, "a list of {name, keypoint2d (24 x 2)}"):
                for sample in read_json(path):
                    xy = np.reshape(sample["keypoint2d"], (24, 2))[_TO_MPII]
                    instances.append(instance(folder / path.stem / sample["name"], WHOLE_IMAGE, xy))
        return shuffled_cut(instances, self.split)

    def _original(self, folder: Path) -> list[dict[str, Any]]:
        files = sorted(folder.glob("run*/*/[!.]*_info.mat"))
        if not files:
            return []
        stride = self.frame_stride
        index = cached_index(folder, stride, files, lambda: _index_clips(files, stride))
        videos = [path.with_name(path.name.replace("_info.mat", ".mp4")) for path in files]
        rows = np.arange(len(index["clips"]))
        if self.split == "test":
            rows = rows[:: -(-len(rows) // _MAX_TEST_FRAMES) or 1]
        box = bounds(index["joints"])
        box += np.tile(box[:, 2:] - box[:, :2], 2) * (_PADDING - 1) / 2 * np.array([-1, -1, 1, 1])
        return [
            instance(
                videos[index["clips"][row]],
                box[row],
                index["joints"][row, _TO_MPII],
                frame=int(index["frames"][row]),
            )
            for row in rows
        ]

    def load_pixels(self, info: dict[str, Any]) -> None:
        if "frame" in info:
            info["img"] = read_frame(info["img_path"], info["frame"])
