"""Where a user says that the boxes come from, checked before any long work."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import check_readable
from mmpose_sfda.io.footage import Footage
from mmpose_sfda.io.plain_configs import check_plain

_WORDS = ("whole", "follow")
_MOST_FOLLOWED, _LONGEST_STRIDE = 100, 64
_BOXES = "one file, X,Y,W,H, or the word whole or follow"

type Boxes = str | Path | Sequence[float]
type FirstBoxes = Boxes | Sequence[Boxes]
type Categories = str | int | Iterable[str | int]


def _category_names(categories: Categories | None) -> list[str] | None:
    """One or several names or ids, as the command line gives them."""
    if categories is None:
        return None
    several = isinstance(categories, Iterable) and not isinstance(categories, str | bytes)
    listed = list(categories) if several else [categories]  # type: ignore[arg-type]
    if not all(isinstance(each, str | Integral) and str(each).strip() for each in listed):
        raise InputError(f"--category takes names or ids, not {categories!r}.")
    names = [str(each).strip() for each in listed]
    return (sorted(names) if isinstance(categories, set | frozenset) else names) or None


def _corners(value: Any, option: str) -> list[float] | None:
    """The corners of X,Y,W,H, given as text or as numbers. None if it is no list of numbers."""
    typed = isinstance(value, str) and not os.path.lexists(value)
    try:
        parts = re.split(r"[\s,;]+", value.strip(" ()[]")) if typed else value
        numbers = np.array(parts, float)
    except TypeError, ValueError:
        return None
    if numbers.ndim != 1 or (typed and len(numbers) == 1):
        return None
    if len(numbers) != 4 or not np.isfinite(numbers).all() or numbers[2:].min() < 2:
        raise InputError(
            f"{option} {value} is no box. Give X,Y,W,H: its left, top, width and height in pixels."
        )
    return [*numbers[:2].tolist(), *(numbers[:2] + numbers[2:]).tolist()]


def _box_file(value: Any, option: str, takes: str) -> Path:
    if not isinstance(value, str | os.PathLike) or value == "":
        raise InputError(f"{option} takes {takes}, not {value!r}.")
    try:
        check_readable(path := Path(value).expanduser())
    except InputError as error:
        raise InputError(f"{option} takes {takes}. {error}") from None
    return path


def _first_boxes(value: Any) -> Path | list[list[float]] | None:
    if value is None:
        return None
    several = isinstance(value, Sequence | np.ndarray) and not isinstance(value, str)
    listed = list(value) if several and not all(isinstance(n, Real) for n in value) else [value]
    corners = [box for each in listed if (box := _corners(each, "--first-box"))]
    if len(corners) == len(listed):
        return corners
    takes = "X,Y,W,H for each body, or else one file"
    return _box_file(listed[0] if len(listed) == 1 else value, "--first-box", takes)


def _count(value: Any, option: str, most: int) -> int | None:
    if value is not None and not (isinstance(value, Integral) and 1 <= int(value) <= most):
        raise InputError(f"{option} must be a whole number from 1 to {most}, not {value!r}.")
    return None if value is None else int(value)


def _check_unseen_detector(config: str, origin: str) -> None:
    """A detector that a model's folder names must be one of OpenMMLab's own, or plain data."""
    if not re.fullmatch(r"mm(pose|det)::(\w[\w.+-]*/)*\w[\w.+-]*", config):
        cure = f"{origin} names it as the detector. If you trust it, give it to --detector."
        if "::" in config or not os.path.isfile(config):
            raise InputError(f"There is no config at {config}. {cure}")
        check_plain(Path(config), cure)


@dataclass(init=False)
class BoxOptions:
    """Where the boxes come from. With neither `boxes` nor `detector`, a COCO input has its own.

    `predict` describes each argument.

    Example:
        >>> BoxOptions(boxes="whole", categories="horse").categories
        ['horse']
        >>> BoxOptions(boxes="10,20,100,50").fixed
        [10.0, 20.0, 110.0, 70.0]
    """

    boxes: str | Path | None
    fixed: list[float] | None  # the corners of the one box of every frame
    file: Path | None
    detector: Sequence[str | Path] | None
    categories: list[str] | None
    classes: list[int] | None  # the detector's, by index, unless `categories` names others
    min_score: float
    first: Path | list[list[float]] | None  # where `follow` begins: a file, or corners
    bodies: int | None
    detect_every: int | None

    def __init__(
        self,
        boxes: Boxes | None = None,
        detector: Sequence[str | Path] | None = None,
        categories: Categories | None = None,
        min_score: float = 0.3,
        first_box: FirstBoxes | None = None,
        bodies: int | None = None,
        detect_every: int | None = None,
    ) -> None:
        self.first, self.bodies = (
            _first_boxes(first_box),
            _count(bodies, "--bodies", _MOST_FOLLOWED),
        )
        self.detect_every = _count(detect_every, "--detect-every", _LONGEST_STRIDE)
        self.boxes = self.fixed = self.file = self.classes = None
        if isinstance(boxes, str) and boxes in _WORDS:
            self.boxes = boxes
        elif boxes is not None and (fixed := _corners(boxes, "--boxes")):
            self.fixed, (x, y, right, bottom) = fixed, fixed
            self.boxes = f"{x:g},{y:g},{right - x:g},{bottom - y:g}"
        elif boxes is not None:
            self.file, self.boxes = _box_file(boxes, "--boxes", _BOXES), boxes  # type: ignore[assignment]
        pair = [] if isinstance(detector, str) or not isinstance(detector, Sequence) else detector
        if detector is not None and [isinstance(p, str | os.PathLike) for p in pair] != [True] * 2:
            raise InputError(f"--detector takes a config and a checkpoint, not {detector!r}.")
        if self.boxes and detector:
            raise InputError("Give --boxes or --detector, not both.")
        if not isinstance(min_score, Real) or not 0 <= min_score <= 1:
            raise InputError(f"--min-score must be a number from 0 to 1, not {min_score!r}.")
        self.detector, self.min_score = list(pair) or None, float(min_score)
        self.categories = _category_names(categories)
        if self.first or self.bodies:
            if detector or self.boxes not in (None, "follow") or (self.first and self.bodies):
                raise InputError("Give --first-box or --bodies, and only with --boxes follow.")
            self.boxes = "follow"

    def default_to(self, usual: dict[str, Any] | None, footage: Footage) -> None:
        """Take a model's `usual` source of boxes, unless the user or a COCO input gives one."""
        if usual and self.boxes == "follow" and not (self.first or self.bodies):
            self.bodies = usual.get("bodies")
        bare = [clip for clip in footage.clips if clip.boxes is None]
        if not usual or not bare or self.boxes or self.detector:
            return
        if len(bare) < len(footage.clips):
            raise InputError(
                f"Some inputs have boxes of their own, and {bare[0].path} has none. Take them one "
                "at a time, or give --boxes or --detector for all."
            )
        if usual.get("detector") and "named_by" in usual:
            _check_unseen_detector(str(usual["detector"][0]), usual["named_by"])
        self.boxes, self.detector = usual.get("boxes"), usual.get("detector")
        self.classes, self.bodies = usual.get("classes"), usual.get("bodies")
        self.categories = self.categories or usual.get("categories")

    @property
    def reusable(self) -> dict[str, Any] | None:
        """These options as JSON for `default_to`, if they would serve other footage too."""
        if self.detector:
            local = [Path(each).expanduser() for each in self.detector]
            names = [os.path.abspath(p) if p.exists() else n for p, n in zip(local, self.detector)]
            return dict(detector=names, classes=self.classes, categories=self.categories)
        if self.file or self.boxes not in _WORDS:
            return None
        bodies = len(self.first) if isinstance(self.first, list) else self.bodies
        return dict(boxes=self.boxes, bodies=bodies)

    @property
    def settings(self) -> tuple[Any, ...]:
        """All that decides the boxes, for a fingerprint. An option that is not given adds none."""
        always = self.boxes, *(self.detector or ()), self.categories, self.min_score
        seldom = self.first, self.bodies, self.detect_every
        return (*always, *seldom) if any(seldom) else always
