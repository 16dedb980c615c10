"""What every reader of 2D poses returns, and the table of those readers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.footage import frame_numbers, natural_order
from mmpose_sfda.io.formats import FormatTable
from mmpose_sfda.io.sampling import evenly
from mmpose_sfda.io.timeline import MAX_FRAMES, Video
from mmpose_sfda.skeletons.layout import Layout

MAX_KEYPOINTS = 1000
EXPORT_AGAIN = "Export it again, or name this camera's input with --camera NAME=PATH."


@dataclass
class Poses2D:
    """One camera's 2D poses, by frame number.

    Attributes:
        origin: The file or folder that they come from.
        numbers: The frames that it covers, rising, as it numbers them.
        read: Gives any frame's (P, K, 3) x, y and score, in pixels. P may be 0.
        count: How many keypoints a pose has, without `parts`; 0 if there is no pose.
        layout: Their names, if the file has any.
        parts: Hands and faces, whose keypoints follow those `count`.
        footage: Where their video or images were, if the file says.
        size: The width and height of the footage, if the file says.
        video: The footage's frames and times, if the file says.
        complete: Whether `numbers` also has the frames that show nobody.
        note: What the user should know of how it was read.

    Example:
        >>> nose = [[[320, 240, 0.9]]]  # one instance, with one keypoint
        >>> poses = Poses2D.of_frames(Path("a.txt"), {0: nose, 5: nose}, Layout.listed(["nose"]))
        >>> poses.read(5).shape, poses.read(4).shape
        ((1, 1, 3), (0, 1, 3))
    """

    origin: Path
    numbers: np.ndarray
    read: Callable[[int], np.ndarray]
    count: int
    layout: Layout | None = None
    parts: tuple[Layout, ...] = ()
    footage: Path | None = None
    size: tuple[int, int] | None = None
    video: Video | None = None
    complete: bool = True
    note: str = ""

    def __post_init__(self) -> None:
        if not len(self.numbers):
            raise InputError(f"{self.origin} has no frames. {EXPORT_AGAIN}")
        if self.numbers[0] < 0 or len(self.span) > MAX_FRAMES:
            raise InputError(
                f"{self.origin} has frames from {self.numbers[0]} to {self.numbers[-1]}. They "
                f"cannot be negative, or span over {MAX_FRAMES:,} frames. Use a part of it."
            )
        names = self.layout.keypoints if self.layout else ()
        if len(set(names)) < len(names):
            raise InputError(f"{self.origin} has two keypoints of one name. Rename one.")

    @property
    def span(self) -> range:
        """From the first frame to the last, with any gaps."""
        return range(int(self.numbers[0]), int(self.numbers[-1]) + 1)

    @classmethod
    def of_frames(
        cls,
        origin: Path,
        frames: Mapping[int, Any],
        layout: Layout | None = None,
        numbers: Sequence[int] | np.ndarray | None = None,
    ) -> Poses2D:
        """From each frame's list of poses. `numbers` may add frames that show nobody."""
        found = {number: as_poses(poses) for number, poses in frames.items()}
        counts = {poses.shape[1] for poses in found.values() if len(poses)}
        if len(counts) > 1:
            raise InputError(
                f"{origin} has poses of {min(counts)} and of {max(counts)} keypoints. Use one "
                "model for all frames."
            )
        nobody = np.zeros((0, count := max(counts, default=0), 3), np.float32)
        numbers = np.array(sorted(found) if numbers is None else numbers, np.int64)
        return cls(origin, numbers, lambda number: found.get(number, nobody), count, layout)

    @classmethod
    def of_array(
        cls, origin: Path, numbers: Sequence[int] | np.ndarray, poses: np.ndarray, layout: Layout
    ) -> Poses2D:
        """From (F, P, K, 3) poses in the frames `numbers`. A missing keypoint is NaN."""
        rising, rows, repeats = np.unique(numbers, return_index=True, return_counts=True)
        if (repeats > 1).any():
            raise InputError(
                f"{origin} has frame {rising[repeats.argmax()]} more than once. Keep each "
                "recording in a file of its own."
            )
        as_poses(poses[:1].reshape(-1, *poses.shape[2:]))  # refuses too many keypoints at once

        def read(number: int) -> np.ndarray:
            start, stop = np.searchsorted(rising, [number, number + 1])
            return as_poses(poses[rows[start]] if stop > start else [])

        return cls(origin, rising, read, poses.shape[2], layout)

    def sample(self, frames: int = 50) -> np.ndarray:
        """(N, `count`, 3) the poses of some frames, spread evenly."""
        for tried in (frames, 80 * frames):  # the second try is for a stage that is mostly empty
            some = (self.read(number) for number in evenly(self.numbers, tried).tolist())
            found = [poses[:, : self.count] for poses in some if poses.shape[1] >= self.count]
            poses = np.concatenate([np.zeros((0, self.count, 3)), *found])
            if len(poses) >= frames / 2 or tried >= len(self.numbers):
                break
        return poses


def as_poses(instances: Any) -> np.ndarray:
    """(P, K, 3) from a frame's instances, each K rows of x, y and score or one flat list.

    A keypoint with a NaN or no positive score becomes zeros. An instance of only those is dropped.
    """
    poses = np.array(instances, np.float32)
    if poses.ndim == 3 and poses.shape[2] != 3:
        raise ValueError(f"a keypoint has {poses.shape[2]} numbers, not x, y and a score")
    poses = poses.reshape(len(instances), -1 if poses.size else 0, 3)
    if poses.shape[1] > MAX_KEYPOINTS:
        raise ValueError(f"a pose has over {MAX_KEYPOINTS} keypoints")
    found = np.isfinite(poses).all(axis=-1) & (poses[..., 2] > 0)
    return np.where(found[..., None], poses, 0)[found.any(axis=1)]


def image_numbers(names: Sequence[str], origin: Path) -> list[int]:
    """The frame number of each image that the file `origin` names, in whatever order."""
    paths = [Path(name.replace("\\", "/")) for name in names]
    ordered = sorted(set(paths), key=natural_order)
    if len(folders := sorted({path.parent for path in ordered})) > 1:
        raise InputError(
            f"{origin} has images of several folders, such as {folders[0]} and {folders[1]}. Keep "
            "each recording in a file of its own."
        )
    try:
        numbers = dict(zip(ordered, frame_numbers(ordered)))
    except InputError as error:
        raise InputError(f"In {origin}, {error}") from error
    return [numbers[path] for path in paths]


POSE_FORMATS = FormatTable[Poses2D]("file or folder of 2D poses")


def check_keypoint_count(count: int, path: Path) -> None:
    """Call it before names are matched, which takes a time that grows as their number squared."""
    if count > MAX_KEYPOINTS:
        raise InputError(f"{path} has over {MAX_KEYPOINTS} keypoints. Use a part of it.")
