"""Whole frames with their labels, as a bottom-up model trains on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import Compose
from mmpose.datasets.datasets.utils import parse_pose_metainfo
from mmpose.registry import DATASETS
from torch.utils.data import Dataset

from mmpose_sfda.adaptation.bottom_up.predictor import Bodies
from mmpose_sfda.adaptation.bottom_up.votes import GREY, Warp
from mmpose_sfda.errors import check_version
from mmpose_sfda.io.files import atomic
from mmpose_sfda.io.images import read_image
from mmpose_sfda.io.sampling import evenly

FORMAT_VERSION = 1
VOTED, HELD_OUT, LABELLED = range(3)
AGREED = 0.4  # the share of views from which a keypoint is learnt
_VIEWS = 1 << 18  # in a pass, so that no view comes twice in any run on a CPU
_LABELLED_SHARE, _MOST_CHECKED = 0.25, 16
_AREA = 0.53  # of its box, as MMPose takes a body to cover


@dataclass
class Frames:
    """F frames, which lie beside their index as `frames/<row>.jpg`, and the N bodies in them."""

    places: np.ndarray  # (F, 2) each one's clip and frame number
    roles: np.ndarray  # (F,) `VOTED`, `HELD_OUT` or `LABELLED`
    owners: np.ndarray  # (N,) each body's frame, rising
    boxes: np.ndarray  # these three are as in `Bodies`
    scores: np.ndarray
    poses: np.ndarray
    sure: np.ndarray  # (N,) whether a body is learnt. Any other is painted over.

    @staticmethod
    def picture(index: Path, row: int) -> Path:
        """The file of a frame."""
        return index.parent / "frames" / f"{row:06d}.jpg"

    def bodies(self, row: int, sure: bool = True) -> Bodies:
        """Those of a frame that are learnt, or else the others."""
        chosen = (self.owners == row) & (self.sure == sure)
        return Bodies(self.boxes, self.scores, self.poses).take(chosen)

    def rows(self, role: int) -> np.ndarray:
        """The frames with this role that have a body to learn."""
        return np.intersect1d(np.flatnonzero(self.roles == role), self.owners[self.sure])

    @property
    def checked(self) -> np.ndarray:
        """The frames that the guard judges by. Of a handful, only the views are held out."""
        held_out = self.rows(HELD_OUT)
        return held_out if len(held_out) > 1 else evenly(self.rows(VOTED), _MOST_CHECKED)

    def write(self, index: Path) -> None:
        """Write the index, an .npz file."""
        with atomic(index) as scratch:
            np.savez(scratch, version=FORMAT_VERSION, **vars(self))

    @classmethod
    def read(cls, index: Path) -> Frames:
        """What `write` wrote."""
        with np.load(index) as file:
            check_version(int(file["version"]), FORMAT_VERSION, index)
            return cls(**{name: file[name] for name in file.files if name != "version"})


def _without(image: np.ndarray, doubtful: Bodies, sure: Bodies) -> np.ndarray:
    """The frame with its doubtful bodies painted over, so that they do not count as background."""
    hidden = np.zeros(image.shape[:2], np.uint8)
    for bodies, value in ((doubtful, 1), (sure, 0)):
        for corners in bodies.boxes.round().astype(int).reshape(-1, 2, 2).tolist():
            cv2.rectangle(hidden, *corners, value, -1)
    return np.where(hidden[..., None], np.uint8(GREY), image)


@DATASETS.register_module()
class WholeFrameDataset(Dataset):
    """Random views of the `Frames` at `path`, with a head's own targets. An index seeds its view.

    Args:
        size: The width and height of the views.
        codec: The encoder of MMPose's `GenerateTarget`.
        zoom: The least and most, where 1 is the scale at which the model sees a frame.
        rotation: In degrees, either way.
        color: How far brightness, contrast and each channel's gain vary.
    """

    def __init__(
        self,
        path: str,
        metainfo: dict[str, Any],
        size: Sequence[int],
        codec: dict[str, Any],
        zoom: Sequence[float] = (0.8, 1.35),
        rotation: float = 12,
        color: float = 0.15,
    ) -> None:
        self.path, self.metainfo = Path(path), parse_pose_metainfo(metainfo)
        self.frames, self.size = Frames.read(self.path), np.array(size)
        self.zoom, self.rotation, self.color = zoom, rotation, color
        self._voted, self._labelled = map(self.frames.rows, (VOTED, LABELLED))
        self._cells = codec.get("heatmap_size")
        self._pack = Compose(
            [dict(type="GenerateTarget", encoder=codec), dict(type="PackPoseInputs")]
        )

    def __len__(self) -> int:
        return _VIEWS

    def _warp(self, image: np.ndarray, bodies: Bodies, rng: np.random.Generator) -> Warp:
        """A view that shows the middle of one of the bodies, and as much picture as it can."""
        frame, twins = np.array(image.shape[1::-1]), self.metainfo["flip_indices"]
        zoom = (self.size / frame).min() * math.exp(rng.uniform(*np.log(self.zoom)))
        room = np.abs(frame - self.size / zoom) / 2
        middle = frame / 2 + rng.uniform(-1, 1, 2) * room
        body, reach = rng.choice(bodies.boxes).reshape(2, 2).mean(axis=0), 0.4 * self.size / zoom
        turn, mirror = rng.uniform(-1, 1) * self.rotation, rng.random() < 0.5
        middle = middle.clip(body - reach, body + reach)
        return Warp.of(middle, self.size.tolist(), zoom, turn, mirror and twins != sorted(twins))

    def __getitem__(self, index: int) -> dict[str, Any]:
        rng = np.random.default_rng(index)
        true = len(self._labelled) and (rng.random() < _LABELLED_SHARE or not len(self._voted))
        row = int(rng.choice(self._labelled if true else self._voted))
        image, bodies = read_image(Frames.picture(self.path, row)), self.frames.bodies(row)
        warp = self._warp(image, bodies, rng)
        image = warp.image(_without(image, self.frames.bodies(row, sure=False), bodies))
        contrast, brightness, *gains = 1 + self.color * rng.uniform(-1, 1, 5) * [1, 1, *[0.3] * 3]
        image = (((image - 114.0) * contrast + 114 * brightness) * gains).clip(0, 255)
        boxes, _, poses = warp.bodies(bodies, self.metainfo["flip_indices"])
        inside = ((poses[..., :2] >= 0) & (poses[..., :2] < self.size)).all(axis=-1)
        shown, boxes = inside & (poses[..., 2] >= AGREED), boxes.clip(0, np.tile(self.size, 2))
        kept = shown.any(axis=1) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        boxes = boxes[kept].astype(np.float32)
        sample = dict(
            img=image.astype(np.uint8),
            input_size=tuple(self.size.tolist()),
            keypoints=poses[kept, :, :2],
            keypoints_visible=shown[kept].astype(np.float32),
            bbox=boxes,
            bbox_score=np.ones(len(boxes), np.float32),
            area=(_AREA * (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)).clip(1),
            category_id=[1] * len(boxes),
        )
        if self._cells:  # where the loss counts
            sample["heatmap_mask"] = np.ones(self._cells[::-1], np.float32)
        return self._pack(sample)
