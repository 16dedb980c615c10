"""Keeps each body's id from frame to frame, in 2D or 3D and at any scale."""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment

from mmpose_sfda.geometry.appearance import blended

_FAR = 1e6
_RECENT = 0.125  # a body's speed is the mean over this share of the time that it is remembered for
_SPEEDS = np.array([1, 0.5, 0])  # a hidden body may go on, slow down or stop
_DRIFT = 0.5  # of its size: how much farther from its course it may be once it is nearly forgotten
_AMONG = 0.4  # of its size: a body so near a second course may show that body's colours
_LOOKS = 1.0  # wholly other colours count as a distance of so many sizes


def body_sizes(poses: np.ndarray) -> np.ndarray:
    """(...,) the diagonal of the box round each of the (..., K, D) poses' known joints."""
    return np.linalg.norm(np.fmax.reduce(poses, axis=-2) - np.fmin.reduce(poses, axis=-2), axis=-1)


def mean_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N, M) over the joints that both of two poses have; infinite if they share none."""
    distances = np.linalg.norm(first[:, None] - second, axis=-1)
    shared = np.isfinite(distances).sum(axis=-1)
    return np.where(shared > 0, np.nansum(distances, axis=-1) / shared.clip(1), np.inf)


def matches(costs: np.ndarray, allowed: np.ndarray, alone: float = _FAR) -> dict[int, int]:
    """The column of each row in the cheapest matching. A row without one costs `alone`."""
    pairs = zip(*linear_sum_assignment(np.where(allowed, costs.clip(max=alone), alone)))
    return {int(row): int(column) for row, column in pairs if allowed[row, column]}


@dataclass
class Course:
    """Where a body was last seen, and how it has been moving."""

    frame: int
    joints: np.ndarray  # (K, D)
    shift: np.ndarray = field(default_factory=lambda: np.zeros(1), init=False)  # of late,
    span: float = field(default=0, init=False)  # and the frames that this took. Both fade.

    def distances(self, frame: int, joints: np.ndarray) -> np.ndarray:
        """(N,) how far (N, K, D) bodies lie from this one's course, as a share of its size."""
        ahead = self.shift / max(self.span, 1) * (frame - self.frame)
        guesses = self.joints + _SPEEDS[:, None, None] * ahead
        size = np.fmax(body_sizes(joints), body_sizes(self.joints)).clip(1e-9)
        slowed = 0.2 * (1 - _SPEEDS) * np.linalg.norm(ahead)
        return (mean_distances(joints, guesses) + slowed).min(axis=1) / size

    def advance(self, frame: int, joints: np.ndarray, memory: int) -> None:
        """Take in a new sighting. Joints that it lacks move with the rest."""
        steps = (joints - self.joints)[np.isfinite(joints[:, 0] + self.joints[:, 0])]
        step = np.median(steps, axis=0) if len(steps) else np.zeros(joints.shape[1])
        kept = np.exp((self.frame - frame) / (_RECENT * memory))
        self.shift, self.span = kept * self.shift + step, kept * self.span + frame - self.frame
        self.frame, self.joints = frame, np.where(np.isfinite(joints), joints, self.joints + step)


class Tracker:
    """Matches each frame's poses to the bodies seen last.

    Args:
        memory: For how many frames a lost body keeps its id.
        reach: How far a body may move between sightings, as a share of its size.
        choosy: Prefer one close match to two loose ones, as is right among false poses.
    """

    def __init__(self, memory: int, reach: float = 0.5, choosy: bool = False) -> None:
        self.memory, self.reach, self.choosy = memory, reach, choosy
        self.tracks: dict[int, tuple[int, np.ndarray]] = {}  # the last frame and pose, by id
        self.count = 0

    def __call__(self, frame: int, poses: np.ndarray) -> list[int]:
        """The ids of a frame's (N, K, D) poses, whose unknown joints are NaN."""
        self.tracks = {i: t for i, t in self.tracks.items() if frame - t[0] <= self.memory}
        known, ids = list(self.tracks), {}
        if known and len(poses):
            seen, last = map(np.array, zip(*self.tracks.values()))
            size = np.fmax(body_sizes(poses)[:, None], body_sizes(last)).clip(1e-9)
            moved = mean_distances(poses, last) / size
            # Of two bodies that are as near, the one seen later is the likelier.
            costs = moved + 0.1 * (frame - seen) / self.memory
            if self.choosy:
                matched = matches(np.log(costs / (self.reach + 0.1)), moved < self.reach, alone=0)
            else:
                matched = matches(costs, moved < self.reach)
            ids = {n: known[m] for n, m in matched.items()}
        for index, pose in enumerate(poses):
            if index not in ids:
                ids[index], self.count = self.count, self.count + 1
            self.tracks[ids[index]] = frame, pose
        return [ids[index] for index in range(len(poses))]


class CourseTracker:
    """Matches each frame's poses to where the bodies were heading, and to their colours.

    Unlike `Tracker`, it tells apart bodies that cross or hide each other.

    Args:
        memory: For how many frames a lost body keeps its id.
        reach: How far from its course a body may be found, as a share of its size.
        closed: The same bodies are there throughout. A pose gets a new id only if none is free.

    Example:
        >>> track, body = CourseTracker(memory=30), np.array([[0.0, 0], [0, 10]])
        >>> [track(n, np.array([body + [n, 0], body + [9 - n, 0]])) for n in range(10)][-1]
        [0, 1]
    """

    def __init__(self, memory: int, reach: float = 0.75, closed: bool = False) -> None:
        self.memory, self.reach, self.closed, self.count = memory, reach, closed, 0
        self._courses: dict[int, Course] = {}
        self._colours: dict[int, np.ndarray] = {}

    def forget(self) -> None:
        """Begin a new shot, in which every body gets a new id."""
        self._courses, self._colours = {}, {}

    def _matched(
        self, frame: int, poses: np.ndarray, colours: np.ndarray
    ) -> tuple[dict[int, int], np.ndarray]:
        """The id of each pose that continues a track, and (N,) which poses are among others."""
        if not self._courses or not len(poses):
            return {}, np.zeros(len(poses), bool)
        known, courses = list(self._courses), self._courses.values()
        far = np.stack([course.distances(frame, poses) for course in courses], axis=1)
        lost = np.minimum([(frame - 1 - course.frame) / self.memory for course in courses], 1)
        unlike = np.sqrt((1 - colours @ np.array([*self._colours.values()]).T).clip(0))
        allowed = far + _LOOKS * unlike**2 < self.reach + _DRIFT * lost
        allowed |= (lost == 0) & (far < self.reach / 4)  # however the light has changed
        costs = far.clip(max=self.reach + _DRIFT) + 0.1 * lost + _LOOKS * unlike
        alone = _FAR if self.closed else self.reach + _DRIFT + _LOOKS
        matched = matches(costs, allowed | self.closed, alone)
        return {n: known[m] for n, m in matched.items()}, (far < _AMONG).sum(axis=1) > 1

    def __call__(
        self, frame: int, poses: np.ndarray, colours: np.ndarray | None = None
    ) -> list[int]:
        """The ids of a frame's (N, K, D) poses, which may have (N, C) unit vectors of `colours`."""
        for body, course in list(self._courses.items()):
            if frame - course.frame > self.memory and not self.closed:
                del self._courses[body], self._colours[body]
        colours = np.ones((len(poses), 1)) if colours is None else colours
        ids, mingled = self._matched(frame, poses, colours)
        for index, (pose, own) in enumerate(zip(poses, colours)):
            if index not in ids:
                ids[index], self.count = self.count, self.count + 1
                self._courses[ids[index]], self._colours[ids[index]] = Course(frame, pose), own
                continue
            self._courses[body := ids[index]].advance(frame, pose, self.memory)
            if not mingled[index]:
                self._colours[body] = blended(self._colours[body], own)
        return [ids[index] for index in range(len(poses))]
