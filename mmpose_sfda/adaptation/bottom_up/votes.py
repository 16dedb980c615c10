"""Pseudo labels for whole frames: a model finds each body, and then views of it vote."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torchvision.ops import nms

from mmpose_sfda.adaptation.bottom_up.predictor import Bodies
from mmpose_sfda.geometry.consensus import closeness, fuse
from mmpose_sfda.geometry.tracking import matches, mean_distances
from mmpose_sfda.geometry.views import Keypoints

GREY = (114, 114, 114)
_TOLERANCE = 0.05 * 1.25  # of a box's longer side, as in a top-down model's PCK
_REACH = 0.3  # of that side: a pose that lies farther from a body's is another body's
_FAINT, _OVERLAP, _MOST_BODIES = 0.1, 0.6, 12
# Each close view's turn in degrees, the share of it that the body spans, and whether it mirrors.
_CLOSE_VIEWS = (8, 0.7, False), (-8, 0.5, True), (-8, 0.35, False), (8, 0.6, True)
PASSES = 2 + 2 * len(_CLOSE_VIEWS)  # for a frame with two bodies


class Warp(NamedTuple):
    """An affine view of a frame. A mirror also swaps left and right."""

    matrix: np.ndarray  # (2, 3) from the frame's pixels to the view's
    size: tuple[int, int]

    @classmethod
    def of(
        cls, middle: np.ndarray, size: Sequence[int], zoom: float, turn: float, mirror: bool
    ) -> Warp:
        """The view of `size` whose middle shows the frame's point `middle`."""
        linear = cv2.getRotationMatrix2D((0, 0), turn, zoom)[:, :2] * [-1 if mirror else 1, 1]
        return cls(np.c_[linear, (np.array(size) - 1) / 2 - linear @ middle], (size[0], size[1]))

    @classmethod
    def whole(cls, image: np.ndarray, zoom: float, turn: float, mirror: bool) -> Warp:
        """A view as large as the frame."""
        size = image.shape[1], image.shape[0]
        return cls.of((np.array(size) - 1) / 2, size, zoom, turn, mirror)

    def image(self, image: np.ndarray) -> np.ndarray:
        """The view's pixels."""
        return cv2.warpAffine(image, self.matrix, self.size, borderValue=GREY)

    def points(self, xy: np.ndarray) -> np.ndarray:
        """The frame's (..., 2) points in the view."""
        return xy @ self.matrix[:, :2].T + self.matrix[:, 2]

    def bodies(self, bodies: Bodies, twins: Sequence[int], back: bool = False) -> Bodies:
        """The frame's bodies in the view or, with `back`, the view's in the frame."""
        warp = self._replace(matrix=cv2.invertAffineTransform(self.matrix)) if back else self
        linear, low, high = warp.matrix[:, :2], bodies.boxes[:, :2], bodies.boxes[:, 2:]
        poses = bodies.poses[:, twins if np.linalg.det(linear) < 0 else slice(None)].copy()
        poses[..., :2] = warp.points(poses[..., :2])
        # That of the ellipse in each box, as the box round a turned box would grow.
        middles, halves = (
            warp.points((low + high) / 2),
            np.sqrt((high - low) ** 2 @ linear.T**2) / 2,
        )
        boxes = np.c_[middles - halves, middles + halves].astype(np.float32)
        return Bodies(boxes, bodies.scores, poses)


def tolerances(boxes: np.ndarray) -> np.ndarray:
    """(N,) pixels within which two keypoints of the body in each box are the same."""
    return _TOLERANCE * (boxes[:, 2:] - boxes[:, :2]).max(axis=1)


def matched(known: Bodies, found: Bodies) -> np.ndarray:
    """(N, K, 3) the pose among `found` of each `known` body. One that is missed scores -1."""
    poses = np.full_like(known.poses, -1)
    shown = np.where(known.poses[..., 2:] > 0, known.poses[..., :2], np.nan)
    far = (
        mean_distances(shown, found.poses[..., :2]) * _TOLERANCE / tolerances(known.boxes)[:, None]
    )
    for row, column in matches(far, far < _REACH, alone=_REACH).items():
        poses[row] = found.poses[column]
    return poses


class Viewer(NamedTuple):
    """Shows views of frames to a model."""

    find: Callable[[np.ndarray, float], Bodies]  # takes an image and the least score
    twins: list[int]  # each keypoint's partner in a mirror
    size: tuple[int, int]  # of the model's input

    def __call__(self, image: np.ndarray, warp: Warp, min_score: float = _FAINT) -> Bodies:
        """The bodies in one view, in the frame's pixels."""
        return warp.bodies(self.find(warp.image(image), min_score), self.twins, back=True)

    def mirrors(self, wanted: bool) -> bool:
        """A skeleton with no pairs is never mirrored, since its sides may differ."""
        return wanted and self.twins != sorted(self.twins)

    def labels(self, image: np.ndarray) -> Bodies:
        """The bodies in a frame, placed by the votes of the whole frame and of close views.

        A body's score is the mean over all views. A keypoint's is the share of them that agree.
        """
        plain = self(image, Warp.whole(image, 1, 0, False))
        other = self(image, Warp.whole(image, 0.9, 0, self.mirrors(True)))
        both = Bodies(*map(np.concatenate, zip(plain, other)))
        known = both.take(nms(*map(torch.tensor, both[:2]), _OVERLAP).numpy()[:_MOST_BODIES])
        if not len(known.scores):
            return known
        votes = [matched(known, each) for each in (plain, other)]
        sureness = [self._scores(vote, each) for vote, each in zip(votes, (plain, other))]
        for turn, share, mirror in _CLOSE_VIEWS:
            poses, scores = [], []
            for row, (low, high) in enumerate(known.boxes.reshape(-1, 2, 2)):
                zoom = share * float((self.size / (high - low).clip(1)).min())
                found = self(
                    image, Warp.of((low + high) / 2, self.size, zoom, turn, self.mirrors(mirror))
                )
                poses.append(matched(known.take([row]), found))
                scores.append(self._scores(poses[-1], found))
            votes.append(np.concatenate(poses))
            sureness.append(np.concatenate(scores))
        return known._replace(
            scores=np.mean(sureness, axis=0), poses=_fused(votes, sureness, known)
        )

    @staticmethod
    def _scores(poses: np.ndarray, found: Bodies) -> np.ndarray:
        """(N,) the scores of those `matched` poses; 0 for a body that was missed."""
        same = (poses[:, None] == found.poses).all(axis=(2, 3))
        return (same * found.scores).max(axis=1, initial=0)


def _fused(votes: list[np.ndarray], sureness: list[np.ndarray], known: Bodies) -> np.ndarray:
    xy, score = torch.tensor(np.array(votes)).split([2, 1], dim=-1)
    radius = torch.tensor(tolerances(known.boxes))
    weight = score[..., 0].clamp(min=0) * torch.tensor(np.array(sureness))[..., None]
    fused: Keypoints = fuse(xy, weight, radius)
    # A keypoint that the model calls hidden is no label, however well the views agree on it.
    shown = score[..., 0] >= 0.3 * score[..., 0].amax(dim=-1, keepdim=True).clamp(min=1e-6)
    agreed = (closeness(xy, fused.xy, radius) * shown).mean(dim=0) * fused.valid
    return torch.cat([fused.xy, agreed[..., None]], dim=-1).numpy()
