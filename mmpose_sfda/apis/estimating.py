"""Arrays in, arrays out: poses for a program that holds its own images."""

import contextlib
import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mmpose_sfda.apis.box_options import BoxOptions, Categories, FirstBoxes
from mmpose_sfda.apis.boxes import NobodyFound, load_detector
from mmpose_sfda.apis.finding import Finding
from mmpose_sfda.apis.isolation import isolated
from mmpose_sfda.apis.models import choose_model
from mmpose_sfda.compat.devices import on_device
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.frames_in_memory import FramesInMemory
from mmpose_sfda.io.instances import Instances, frame_rows


@dataclass
class Poses:
    """N poses of K keypoints, in the order of their frames. Places are in the image's pixels."""

    keypoints: np.ndarray  # (N, K, 2), steadied over time
    scores: np.ndarray  # (N, K)
    raw: np.ndarray  # (N, K, 2) the keypoints as the model gave them
    boxes: np.ndarray  # (N, 4) x, y, width and height
    frames: np.ndarray  # (N,) from 0
    tracks: np.ndarray  # (N,) each body's id, from 0
    frame_count: int

    def by_track(self) -> np.ndarray:
        """(frames, tracks, K, 3) x, y and score. Where a body is not seen, they are NaN."""
        shape = self.frame_count, self.tracks.max(initial=-1) + 1, self.scores.shape[1], 3
        table = np.full(shape, np.nan, np.float32)
        table[self.frames, self.tracks] = np.dstack([self.keypoints, self.scores])
        return table


def _rows(boxes: Sequence[ArrayLike], count: int) -> np.ndarray:
    """Those of each frame's (N, 4) boxes."""
    try:
        listed = [np.array(each, float).reshape(-1, 4) for each in boxes]
        sound = all(np.shape(each)[-1:] == (4,) or not np.size(each) for each in boxes)
    except TypeError, ValueError:
        sound = False
    if not sound or len(listed) != count:
        raise InputError(f"`boxes` must be an array of shape (N, 4) for each of {count} frame(s).")
    xywh = np.concatenate(listed)
    if not (np.isfinite(xywh).all() and (xywh[:, 2:] > 0).all()):
        raise InputError("Each of `boxes` must be x, y, width and height, with sides above 0.")
    frames = np.repeat(np.arange(count), list(map(len, listed)))
    return frame_rows(0, frames, np.c_[xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])


class PoseEstimator:
    """A model that is loaded once, and gives the poses in arrays. It writes no results.

    Args:
        model: A name of MMPose's, or a folder that `adapt` or `train` wrote.
        config, checkpoint: In place of `model`.
        rgb: Whether colour images are RGB. By default they are BGR, as in OpenCV and MMPose.
        detector, categories, min_score, device: As for `predict`.

    Example:
        >>> estimator = PoseEstimator("human")
        >>> estimator.image(cv2.imread("two_people.jpg")).keypoints.shape
        (2, 17, 2)
        >>> estimator.video(frames, fps=25).by_track().shape
        (250, 2, 17, 3)
    """

    def __init__(
        self,
        model: str | Path | None = None,
        *,
        config: str | Path | None = None,
        checkpoint: str | Path | None = None,
        rgb: bool = False,
        detector: Sequence[str | Path] | None = None,
        categories: Categories | None = None,
        min_score: float = 0.3,
        device: str | None = None,
    ) -> None:
        self._options = BoxOptions(None, detector, categories, min_score)
        self._rgb, self._device, self._detector = rgb, device, None
        with isolated(), on_device(device):
            self._choice = choose_model(config, checkpoint, model)
            self._model = self._choice.load()
        self.names: list[str] = self._model.names
        self.links: list[list[int]] = self._model.layout["links"]

    def image(self, image: ArrayLike, boxes: ArrayLike | str | None = None) -> Poses:
        """The poses in one uint8 image, of shape (height, width) or (height, width, 3).

        Args:
            boxes: (N, 4) x, y, width and height; or `"whole"`, or `"follow"` to search. By default
                they come from the detector or the model's usual source, or else the image is whole.
        """
        given = boxes if boxes is None or isinstance(boxes, str) else [boxes]
        return self._poses(FramesInMemory([image], 0, self._rgb), given, True, False)

    def video(
        self,
        frames: Iterable[ArrayLike],
        boxes: Sequence[ArrayLike] | str | None = None,
        *,
        fps: float | None = None,
        first_box: FirstBoxes | None = None,
        bodies: int | None = None,
        smooth: bool = True,
    ) -> Poses:
        """The tracked and steadied poses in consecutive frames.

        Args:
            frames: An array of shape (T, height, width, 3), or any sequence of images, which may
                decode them as they are asked for. A mere iterator is first read into memory.
            boxes: Each frame's (N, 4) boxes; or `"follow"`, `"whole"` or `"X,Y,W,H"`.
            fps, first_box, bodies, smooth: As for `predict`.
        """
        if fps is not None and not (isinstance(fps, Real) and 0 < fps < 1e6):
            raise InputError(f"`fps` must be above 0, not {fps!r}.")
        if isinstance(frames, str | Path | Mapping):
            raise InputError(f"`frames` takes images, not {frames!r}. For files, call `predict`.")
        indexed: Any = frames if hasattr(frames, "__getitem__") else list(frames)
        footage = FramesInMemory(indexed, fps or 0, self._rgb)
        return self._poses(footage, boxes, False, smooth, first_box=first_box, bodies=bodies)

    def _finding(self, footage: FramesInMemory, boxes: Any, still: bool, **follow: Any) -> Finding:
        own = self._options
        if boxes is not None and not isinstance(boxes, str):
            given = Instances(footage, _rows(boxes, footage.clips[0].frames))
            return Finding(self._model, footage, BoxOptions("whole", **follow), boxes=given)
        options = copy.copy(own)
        if boxes or any(each is not None for each in follow.values()):
            options = BoxOptions(boxes, None, own.categories, own.min_score, **follow)
        whole = dict(boxes="whole") if still else None
        options.default_to(self._choice.usual_boxes or whole, footage)
        if options.detector:
            self._detector = self._detector or load_detector(options)  # type: ignore[assignment]
        return Finding(self._model, footage, options, self._detector)

    def _poses(
        self, footage: FramesInMemory, boxes: Any, still: bool, smooth: bool, **follow: Any
    ) -> Poses:
        rows, tracks = frame_rows(0, []), np.zeros(0, int)
        steady = raw = np.zeros((0, len(self.names), 3), np.float32)
        with isolated(), on_device(self._device), contextlib.suppress(NobodyFound):
            found = self._finding(footage, boxes, still, **follow).poses(self._model, smooth)
            rows, tracks, steady, raw = (
                found.instances.rows,
                found.tracks,
                found.keypoints,
                found.raw,
            )
        xywh = np.c_[rows["box"][:, :2], rows["box"][:, 2:] - rows["box"][:, :2]]
        places = steady[..., :2], steady[..., 2], raw[..., :2], xywh
        return Poses(*places, rows["frame"].copy(), tracks, footage.clips[0].frames)
