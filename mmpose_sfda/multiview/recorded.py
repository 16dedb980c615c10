"""The 2D poses of a recording, read only where they are needed."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from mmpose_sfda.geometry.clocks import Clock, poses_at
from mmpose_sfda.io.sampling import evenly

type Reader = Callable[[int, Sequence[int]], list[np.ndarray]]
CONFIDENT = 0.3  # keypoints under this score are left out
_MOST_POSES, _MOST_KEYPOINTS, _FEWEST_KEYPOINTS = 8, 40, 3
_SEARCHED = 2000  # frames, on a stage that is mostly empty
_STRETCHES = 8


class Recorded:
    """Each camera's confident 2D poses, by its own frame numbers.

    Only a frame's first 8 poses are kept, and their first 40 keypoints: hands and faces come last.

    Args:
        numbers: The frames that each camera has, rising.
        read: Gives a camera's (P, K, 3) poses in each of some rising frames, the surest first.
        keypoints: K.
    """

    def __init__(self, numbers: Sequence[np.ndarray], read: Reader, keypoints: int) -> None:
        self.numbers, self._read = list(numbers), read
        self.keypoints = min(keypoints, _MOST_KEYPOINTS)
        self._known: list[dict[int, np.ndarray]] = [{} for _ in numbers]
        self._nobody = np.zeros((0, self.keypoints, 3), np.float32)

    def __len__(self) -> int:
        return len(self.numbers)

    def of(self, views: Sequence[int]) -> Recorded:
        """The same poses, of some cameras only."""
        numbers = [self.numbers[view] for view in views]
        part = Recorded(
            numbers, lambda view, frames: self._read(views[view], frames), self.keypoints
        )
        part._known = [self._known[view] for view in views]
        return part

    def _load(self, view: int, frames: np.ndarray) -> None:
        known, numbers = self._known[view], self.numbers[view]
        frames = np.unique(frames[np.isfinite(frames)]).astype(int)
        frames = frames[
            numbers[np.searchsorted(numbers, frames).clip(max=len(numbers) - 1)] == frames
        ]
        new = [frame for frame in frames.tolist() if frame not in known]
        for frame, poses in zip(new, self._read(view, new) if new else ()):
            poses = poses[:, : self.keypoints].astype(np.float32)
            sure = poses[..., 2] >= CONFIDENT
            whole = sure.sum(axis=1) >= min(_FEWEST_KEYPOINTS, self.keypoints)
            known[frame] = (poses * sure[..., None])[whole][:_MOST_POSES]

    def listed(self, view: int, frames: Iterable[float]) -> list[np.ndarray]:
        """A camera's (P, K, 3) poses at each of `frames`, which may be fractions or NaN."""
        wanted, known = np.array(list(frames), float), self._known[view]
        self._load(view, np.r_[np.floor(wanted), np.ceil(wanted)])
        return [poses_at(lambda n: known.get(n, self._nobody), frame) for frame in wanted.tolist()]

    def at(self, view: int, frames: Iterable[float]) -> np.ndarray:
        """As `listed`, in one (F, P, K, 3) array. A slot with no pose is 0."""
        return padded(self.listed(view, frames))

    def together(self, clocks: dict[int, Clock], moments: np.ndarray) -> np.ndarray:
        """(F, V, P, K, 3) the poses at `moments`, of those cameras whose `clocks` are given."""
        views = [self.listed(view, clock.frames(moments)) for view, clock in clocks.items()]
        block = padded([poses for frame in zip(*views) for poses in frame])
        return block.reshape(len(moments), len(clocks), *block.shape[1:])

    def busy(self, view: int, count: int, first: float = 0, last: float = np.inf) -> np.ndarray:
        """At most `count` frames that show a body, spread from frame `first` to `last`."""
        numbers = self.numbers[view]
        numbers = numbers[np.searchsorted(numbers, first) : np.searchsorted(numbers, last, "right")]
        for tried in (count, max(count, _SEARCHED)):
            frames = evenly(numbers, tried)
            frames = frames[[len(poses) > 0 for poses in self.listed(view, frames)] or slice(0)]
            if len(frames) >= count / 2:
                break
        return evenly(frames, count)

    def liveliest(self, view: int, length: int) -> tuple[int, int]:
        """The first and last frame of a stretch of `length` frames in which bodies move much."""
        first, last = self.numbers[view][[0, -1]].tolist()
        if last - first <= length or not len(middles := self.busy(view, _STRETCHES)):
            return first, min(last, first + length)
        starts = (middles - length // 2).clip(first, last - length)

        def movement(start: int) -> float:
            poses = self.at(view, np.linspace(start, start + length, 12).round())
            xy = np.where(poses[..., 2:] > 0, poses[..., :2], np.nan)
            steps = np.linalg.norm(xy[1:, :, None] - xy[:-1, None], axis=-1)
            return float(np.nansum(np.fmin.reduce(steps, axis=2) ** 0.5))

        start = max(starts.tolist(), key=movement)
        return start, start + length


def padded(frames: Sequence[np.ndarray]) -> np.ndarray:
    """(F, P, K, D) from the (P, K, D) poses of one or more frames. A slot with no pose is 0."""
    block = np.zeros((len(frames), max([1, *map(len, frames)]), *frames[0].shape[1:]), np.float32)
    for slots, poses in zip(block, frames):
        slots[: len(poses)] = poses
    return block
