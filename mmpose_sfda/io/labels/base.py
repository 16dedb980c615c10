"""What every reader of labelled frames returns, and the table of those readers."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, zip_longest
from pathlib import Path, PurePosixPath

import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.formats import FormatTable
from mmpose_sfda.io.images import read_image
from mmpose_sfda.io.poses2d.base import MAX_KEYPOINTS
from mmpose_sfda.io.videos import describe, read_frames
from mmpose_sfda.skeletons.layout import Layout
from mmpose_sfda.skeletons.names import match_names

# A keypoint's third number. An absent one was looked for and not seen; an unknown one was not.
PRESENT, ABSENT, UNKNOWN = 1, 0, -1
EXPORT_AGAIN = "Save or export it again from the labelling tool."
UNLABELLED, MISSING = "with no label", "whose picture is missing or damaged"
MAX_FRAMES = 1_000_000
_LEVELS_UP = 4  # DeepLabCut keeps a copy of its labels three folders below the project


@dataclass(frozen=True, eq=False)
class LabelledFrame:
    """One picture, with every body that is labelled in it.

    Attributes:
        path: An image, a video, or a file that has pictures inside.
        poses: (P, K, 3) x and y in pixels, and `PRESENT`, `ABSENT` or `UNKNOWN`.
        number: Its place among a video's frames, from 0. None for an image.
        boxes: (P, 4) the corners of boxes that were drawn, or NaN.
        load: Gives its BGR pixels, where `path` is no image or video.
        by_model: Whether a model placed the keypoints, and nobody has corrected them.
    """

    path: Path
    poses: np.ndarray
    number: int | None = None
    boxes: np.ndarray | None = None
    load: Callable[[], np.ndarray] | None = None
    by_model: bool = False

    @property
    def key(self) -> tuple[str, int | None]:
        """What is the same for the same picture."""
        return os.path.realpath(self.path), self.number

    def __str__(self) -> str:
        return str(self.path) if self.number is None else f"frame {self.number} of {self.path}"


@dataclass
class Labels:
    """Labelled frames that share a skeleton.

    Example:
        >>> frame = LabelledFrame(Path("a.png"), np.array([[[320, 240, PRESENT]]]))
        >>> labels = Labels(Layout.listed(["nose"]), [frame])
    """

    layout: Layout
    frames: list[LabelledFrame]
    left_out: Counter[str] = field(default_factory=Counter)  # frames, by cause
    notes: list[str] = field(default_factory=list)

    def checked(self, origin: Path) -> Labels:
        """Without the bodies and frames that have no keypoint. Refuses a faulty skeleton."""
        names = self.layout.keypoints
        if len(set(names)) < len(names) or not all(name.strip() for name in names):
            raise InputError(f"{origin} has a keypoint with no name, or two of one. Rename it.")
        if len(names) > MAX_KEYPOINTS or len(self.frames) > MAX_FRAMES:
            raise InputError(
                f"{origin} has over {MAX_KEYPOINTS} keypoints or {MAX_FRAMES:,} frames. "
                "Use a part of it."
            )
        frames = []
        for frame in self.frames:
            if (kept := (frame.poses[..., 2] == PRESENT).any(axis=1)).any():
                boxes = None if frame.boxes is None else frame.boxes[kept]
                frames.append(replace(frame, poses=frame.poses[kept], boxes=boxes))
        empty = Counter({UNLABELLED: len(self.frames) - len(frames)})
        return replace(self, frames=frames, left_out=self.left_out + empty)

    def in_layout(self, layout: Layout) -> Labels:
        """With the keypoints of `layout`, matched by name. Those that it lacks are unknown."""
        order = [
            -1 if n is None else n for n in match_names(layout.keypoints, self.layout.keypoints)
        ]

        def moved(poses: np.ndarray) -> np.ndarray:
            unknown = np.full((len(poses), 1, 3), [0, 0, UNKNOWN], np.float32)
            return np.concatenate([poses, unknown], axis=1)[:, order]

        frames = [replace(frame, poses=moved(frame.poses)) for frame in self.frames]
        return replace(self, layout=layout, frames=frames)


def poses_of(xy: np.ndarray) -> np.ndarray:
    """(..., K, 3) from (..., K, 2) pixels, in which NaN is an absent keypoint."""
    present = np.isfinite(xy).all(axis=-1, keepdims=True)
    return np.concatenate([np.where(present, xy, 0), present], axis=-1, dtype=np.float32)


def merged(parts: Sequence[tuple[Path, Labels]]) -> Labels:
    """The labels of several files, with every keypoint that any has.

    Where a picture is labelled twice, a person's labels win over a model's, and else the later.
    """
    parts = [(origin, part.checked(origin)) for origin, part in parts]
    filled = [(origin, part) for origin, part in parts if part.frames] or parts[:1]
    layout = filled[0][1].layout
    for origin, part in filled[1:]:
        own = part.layout.keypoints
        places = match_names(own, layout.keypoints)
        if all(place is None for place in places):
            raise InputError(
                f"{origin} names none of the keypoints of {filled[0][0]}, but {', '.join(own[:3])}"
                " and so on. Give them the same names, or train a model for each."
            )
        names = {a: a if at is None else layout.keypoints[at] for a, at in zip(own, places)}
        links = tuple((names[a], names[b]) for a, b in part.layout.links)
        layout = layout.extended([Layout("", tuple(names.values()), links)])
    every = [frame for _, part in filled for frame in part.in_layout(layout).frames]
    frames = {frame.key: frame for frame in sorted(every, key=lambda frame: not frame.by_model)}
    left_out = sum((part.left_out for _, part in parts), Counter[str]())
    left_out += Counter({"labelled again elsewhere": len(every) - len(frames)})
    notes = dict.fromkeys(note for _, part in parts for note in part.notes)
    return Labels(layout, list(frames.values()), left_out, list(notes))


def locate(names: Iterable[str], labels: Path) -> dict[str, Path]:
    """Where the pictures or videos that the file `labels` names are, if its project has moved.

    Each is sought from the file's folder and those above, by ever shorter ends of its path. An end
    that two of the names share is never used. One that is not found keeps its name.
    """
    here = Path(os.path.abspath(labels)).parent
    paths = {name: PurePosixPath(name.replace("\\", "/")) for name in names}
    uses = Counter(p.parts[n:] for p in set(paths.values()) for n in range(len(p.parts)))

    def places(path: PurePosixPath) -> Iterator[Path]:
        for start in range(len(path.parts)):
            end = path.parts[start:]
            if start == 0 or uses[end] == 1:
                above = here.parents[: _LEVELS_UP - 1] if len(end) > 1 else [here / "videos"]
                yield from (Path(folder, *end) for folder in (here, *above))

    return {
        name: next(filter(os.path.isfile, places(path)), here / path)
        for name, path in paths.items()
    }


def _alone(frame: LabelledFrame) -> np.ndarray | None:
    with contextlib.suppress(InputError):
        return frame.load() if frame.load else read_image(frame.path)
    return None


def _in_video(path: Path, places: list[int]) -> Iterator[np.ndarray | None]:
    """Labelling tools count the frames that exist, and so skip the dropped ones."""
    with contextlib.suppress(InputError):
        video = describe(path)
        numbers = video.numbers[[place for place in places if place < len(video.numbers)]]
        yield from read_frames(path, numbers, video)


def pictures(frames: Iterable[LabelledFrame]) -> Iterator[tuple[LabelledFrame, np.ndarray | None]]:
    """Each frame, in the order of its file, with its BGR pixels: None if they cannot be read."""
    ordered = sorted(frames, key=lambda frame: (frame.path, frame.number or 0))
    for path, group in groupby(ordered, lambda frame: frame.path):
        own = list(group)
        if own[0].number is None or own[0].load:
            yield from zip(own, map(_alone, own))
        else:
            yield from zip_longest(own, _in_video(path, [frame.number or 0 for frame in own]))


LABEL_FORMATS = FormatTable[Labels]("file or project of labels")
