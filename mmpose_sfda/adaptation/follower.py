"""Boxes without a detector: each comes from the body's pose in the frame before."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched, product
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import default_collate

from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.geometry.appearance import blended, colours
from mmpose_sfda.geometry.tracking import body_sizes, mean_distances

_BATCH = 32
_SHOWN = 0.3  # of a pose's best score: a keypoint with less has no say in the box
_MOVE, _RESIZE = 0.5, 0.1  # how much of the way to its pose's place and size a box goes in a frame
_BEHIND = 0.2  # of its side: a box that its pose lies so far from is moved, and tried again
_LOST, _FOUND, _GONE = 0.5, 0.7, 0.2  # shares of a body's usual score
_RISE, _FALL = 0.1, 0.01  # of the usual score. Were it quick to fall, no body would count as lost.
_SURE = 0.6  # the score at which a search for a body that was never seen looks no closer
_ALIKE = 0.7  # the likeness of colours from which a body that is found may be the lost one
_SAME = 0.15  # of their size: two poses that are nearer are of one body
_PATIENCE, _LONGEST_WAIT = 3, 24  # frames before a search for a faint body; and between searches
_LEADS, _ROUNDS, _HALVINGS, _MOST_TILES = 2, 3, 4, 400


class Sighting(NamedTuple):
    """A box, and the pose that the model sees in it."""

    box: np.ndarray  # x1, y1, x2, y2
    pose: np.ndarray  # (K, 3) x, y and score

    @property
    def score(self) -> float:
        """The keypoints' mean."""
        return float(self.pose[:, 2].mean())


@dataclass
class _Body:
    box: np.ndarray | None = None  # for the next frame
    usual: float = 0  # its score while it is seen well; 0 before it is seen
    colours: tuple[np.ndarray, ...] = ()  # at first, and of late
    age: int = 0  # the frames in which it has been seen well
    missed: int = 0  # and those since the last of them
    searched: int = 0  # what `missed` was at the last search


def _repeats(sighting: Sighting, others: Sequence[Sighting]) -> bool:
    poses = np.array([each.pose[:, :2] for each in (sighting, *others)])
    sizes = np.fmax(body_sizes(poses[:1]), body_sizes(poses[1:]))
    return bool((mean_distances(poses[:1], poses[1:])[0] < _SAME * sizes).any())


class Follower:
    """Follows some bodies through one video, and searches the frame for any that it loses.

    Two boxes may change bodies as these cross. Telling who is who is a `CourseTracker`'s job.

    Args:
        first: Each body's (x1, y1, x2, y2) box in the first frame, or None to search for it.
        min_score: The mean score from which a search has found a body that was never seen.

    Example:
        >>> follow = Follower(model, [None])
        >>> [follow(image)[0].box for image in frames]
    """

    def __init__(
        self, model: Predictor, first: Sequence[np.ndarray | None], min_score: float = 0.3
    ) -> None:
        self._model, self._cropper, self._min_score = model, model.cropper(), min_score
        self._shape = np.array(self._cropper.input_size) / max(self._cropper.input_size)
        self._bodies = [_Body(box) for box in first]

    def __call__(self, image: np.ndarray) -> dict[int, Sighting]:
        """The bodies that the next frame shows, by their places in `first`."""
        placed = {n: body.box for n, body in enumerate(self._bodies) if body.box is not None}
        near = {
            n: self._caught_up(image, sighting)
            for n, sighting in zip(placed, self._look(image, list(placed.values())))
        }
        seen: dict[int, Sighting] = {}
        # Of two boxes that hold one body, the one that had less far to go is that body's.
        for n in sorted(near, key=lambda n: self._shift(placed[n], near[n])):
            faint = near[n].score < _GONE * self._bodies[n].usual
            if not faint and not _repeats(near[n], list(seen.values())):
                seen[n] = near[n]
        held = {n: s for n, s in seen.items() if s.score >= _LOST * self._bodies[n].usual}
        found = self._found(image, held, set(seen))
        seen = {n: s for n, s in seen.items() if n in held or not _repeats(s, [*found.values()])}
        for n, sighting in (seen := seen | found).items():
            if n in held or n in found:
                self._remember(image, self._bodies[n], sighting)
            else:
                self._bodies[n].box = self._next_box(sighting, _MOVE, 0)
        return dict(sorted(seen.items()))

    def _look(self, image: np.ndarray, boxes: Sequence[np.ndarray]) -> list[Sighting]:
        poses = []
        for some in batched(boxes, _BATCH, strict=False):
            crops = [self._cropper(dict(img=image, bbox=box[None])) for box in some]
            found = self._model.predict(default_collate(crops))
            poses += list(torch.cat([found.xy, found.score[..., None]], dim=-1).numpy())
        return [Sighting(box, pose) for box, pose in zip(boxes, poses)]

    def _side(self, sides: np.ndarray) -> float:
        """The longer side of the smallest box of the model's shape round one with these sides."""
        return float((sides / self._shape).max())

    def _next_box(self, sighting: Sighting, move: float = 1, resize: float = 1) -> np.ndarray:
        """The sighting's box, taken these shares of the way to its pose's place and size."""
        (start, end), pose = sighting.box.reshape(2, 2), sighting.pose
        shown = pose[pose[:, 2] >= min(_SHOWN * pose[:, 2].max(), pose[:, 2].max()), :2]
        low, high = shown.min(axis=0), shown.max(axis=0)
        centre = ((1 - move) * (start + end) + move * (low + high)) / 2
        side, sides = self._side(end - start), end - start
        if (high - low).max() > 1:
            sides = (high - low).clip((high - low).max() / 3)
            # A long body that lies aslant is no smaller than one that lies straight.
            wanted = max(self._side(sides), 0.8 * np.linalg.norm(high - low))
            side *= np.clip(wanted / side, 0.4, 2) ** resize
        sides = sides * side / self._side(sides)
        return np.r_[centre - sides / 2, centre + sides / 2]

    def _shift(self, box: np.ndarray, sighting: Sighting) -> float:
        """How far a pose lies from the middle of `box`, over that box's side."""
        step = (self._next_box(sighting) - box).reshape(2, 2).mean(axis=0)
        return float(np.linalg.norm(step)) / self._side(box[2:] - box[:2])

    def _caught_up(self, image: np.ndarray, sighting: Sighting) -> Sighting:
        """A quick body has half left its box, so the model gets a second look."""
        if self._shift(sighting.box, sighting) <= _BEHIND:
            return sighting
        [again] = self._look(image, [self._next_box(sighting, resize=0)])
        return max(again, sighting, key=lambda each: each.score)

    def _remember(self, image: np.ndarray, body: _Body, sighting: Sighting) -> None:
        own, gain = colours(image, sighting.box), sighting.score - body.usual
        first, recent = body.colours or (own, own)
        body.colours = first, blended(recent, own)
        body.age, body.missed, body.searched = body.age + 1, 0, 0
        body.usual += gain * max(_RISE if gain > 0 else _FALL, 1 / body.age)
        body.box = self._next_box(sighting, _MOVE, _RESIZE)

    def _found(
        self, image: np.ndarray, held: dict[int, Sighting], seen: set[int]
    ) -> dict[int, Sighting]:
        """Search for the bodies that are not `held`, ever more seldom while that is in vain."""
        lost, due = {n: body for n, body in enumerate(self._bodies) if n not in held}, False
        for n, body in lost.items():
            body.missed += 1
            wait = np.clip(2 * body.searched, _PATIENCE if n in seen else 1, _LONGEST_WAIT)
            due |= body.missed >= body.searched + wait
        if not due or not self._model.adapter.has_confidence:
            return {}
        for body in lost.values():
            body.searched = body.missed
        leads, found = self._search(image, list(lost.values()), list(held.values())), {}
        for n, body in lost.items():
            least = _FOUND * body.usual or self._min_score
            for place, lead in enumerate(leads):
                if lead.score >= least and (not body.age or self._is_familiar(image, lead)):
                    found[n] = leads.pop(place)
                    break
        return found

    def _is_familiar(self, image: np.ndarray, lead: Sighting) -> bool:
        """Whether it looks like any of the bodies, since a box may have passed to another."""
        known = [own for body in self._bodies for own in body.colours]
        return bool((np.array(known) @ colours(image, lead.box)).max() >= _ALIKE)

    def _tiles(self, image: np.ndarray, side: float) -> list[np.ndarray]:
        """Boxes of the model's shape that cover the frame, and overlap by a third or more."""
        frame = np.array(image.shape[1::-1])
        sides = self._shape * max(
            side, 1.5 * np.sqrt(frame.prod() / self._shape.prod() / _MOST_TILES)
        )
        counts = np.ceil((frame - sides) / (2 / 3 * sides)).clip(0).astype(int) + 1
        axes = [
            np.linspace(own / 2, length - own / 2, count) if count > 1 else [length / 2]
            for own, length, count in zip(sides, frame, counts)
        ]
        return [
            np.r_[middle - sides / 2, middle + sides / 2] for middle in np.array([*product(*axes)])
        ]

    def _search(
        self, image: np.ndarray, lost: list[_Body], known: list[Sighting]
    ) -> list[Sighting]:
        """The likeliest bodies in the frame, other than the `known`, from coarse to fine."""
        whole = self._side(np.array(image.shape[1::-1]))
        boxes = [body.box for body in lost if body.box is not None]
        if len(boxes) < len(lost):
            sides = whole / 2 ** np.arange(_HALVINGS)
        else:
            sides = [whole, np.mean([self._side(box[2:] - box[:2]) for box in boxes])]
        enough = max(_FOUND * body.usual or max(_SURE, self._min_score) for body in lost)
        best: list[Sighting] = []
        for side in sides:
            leads = self._look(image, self._tiles(image, side))
            for _ in range(_ROUNDS):
                leads = self._distinct(leads, known, _LEADS + len(lost))
                moved = self._look(image, [self._next_box(lead) for lead in leads])
                # A box that fits its pose is the better start, unless the model likes it far less.
                leads = [b if b.score >= _FOUND * a.score else a for a, b in zip(leads, moved)]
            best = self._distinct(best + leads, known, _LEADS + len(lost))
            if sum(lead.score >= enough for lead in best) >= len(lost):
                break
        return best

    @staticmethod
    def _distinct(leads: list[Sighting], known: list[Sighting], count: int) -> list[Sighting]:
        kept: list[Sighting] = []
        for lead in sorted(leads, key=lambda each: -each.score):
            if len(kept) < count and not _repeats(lead, known + kept):
                kept.append(lead)
        return kept
