"""The 3D poses of a rig's recording, frame by frame, with each body's id."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

import numpy as np

from mmpose_sfda.geometry.cameras import Rig
from mmpose_sfda.geometry.smoothing import REACH, smoothed
from mmpose_sfda.geometry.tracking import Tracker
from mmpose_sfda.geometry.windows import windows
from mmpose_sfda.io.poses3d import Frame3D
from mmpose_sfda.io.rig_poses import RigPoses
from mmpose_sfda.multiview.bodies import VIEWS_AT_ONCE
from mmpose_sfda.multiview.following import REMEMBERED_SECONDS, Followed, follow
from mmpose_sfda.multiview.tracklets import Blocks
from mmpose_sfda.rig.trained import RigModel

USUAL_FPS = 30.0  # stands in for an unknown rate, where it only sets a pace


def _by_voxels(
    rig: Rig, blocks: Blocks, fps: float, model: RigModel, names: tuple[str, ...]
) -> Iterator[Followed]:
    """A voxel model finds its own bodies, and does not tell which 2D poses they are made of."""
    tracker = Tracker(max(1, round(REMEMBERED_SECONDS * fps)))
    for numbers, seen in blocks:
        owners, joints, scores = (each.numpy() for each in model.find(rig, seen, names))
        for index, number in enumerate(numbers):
            ids = tracker(number, joints[owners == index])
            rows = np.flatnonzero(owners == index)[np.argsort(ids).astype(int)]
            yield Followed(number, sorted(ids), joints[rows], scores[rows], seen[index])


def track(
    rig: Rig,
    poses: RigPoses,
    frames: Sequence[int],
    model: RigModel | None = None,
    per_frame: bool = False,
) -> Iterator[Frame3D]:
    """The 3D poses in each of the rising `frames`. Memory does not grow with their number.

    Args:
        model: With none, geometry alone places the joints.
        per_frame: As for `rig_predict`.

    Example:
        >>> [frame.ids for frame in track(rig, poses, range(3), RigModel("rig_model"))]
        [[0, 1], [0, 1], [0, 1]]
    """
    step, fps = max(1, VIEWS_AT_ONCE // len(rig)), poses.fps or USUAL_FPS
    parts = (frames[start : start + step] for start in range(0, len(frames), step))
    blocks, names = ((some, poses.read(some)) for some in parts), poses.layout.keypoints
    refine = model.refiner(names) if model else None
    if model and not refine:
        found = _by_voxels(rig, blocks, fps, model, names)
    else:
        found = follow(rig.cameras, blocks, fps, refine, per_frame)
    nobody, due = np.zeros((0, len(names), 3), np.float32), next(found, None)
    for number in frames:
        if due and due.number == number:
            yield Frame3D(*due[:4], poses.time_of(number), due.poses.numpy())
            due = next(found, None)
        else:
            yield Frame3D(number, [], nobody, nobody[..., 0], poses.time_of(number))


def _while_there(body: int, frames: Iterable[Frame3D]) -> Iterator[Frame3D]:
    return takewhile(lambda frame: body in frame.ids, frames)


def smooth_tracks(frames: Iterable[Frame3D], sigma: float) -> Iterator[Frame3D]:
    """Consecutive `frames`, with each body's joints smoothed up to the gaps in its track.

    No joint is added or lost. `sigma` is in frames.
    """
    for some, [now] in windows(frames, math.ceil(REACH * sigma)):
        frame, joints = some[now], some[now].joints.copy()
        for own, body in zip(joints, frame.ids):
            run = [*_while_there(body, some[now::-1]), *_while_there(body, some[now + 1 :])]
            seen = [(f, f.ids.index(body)) for f in run]
            rows = [((f.number - frame.number) / sigma, f.joints[n], f.scores[n]) for f, n in seen]
            np.copyto(own, smoothed(*map(np.array, zip(*rows))), where=np.isfinite(own))
        yield frame._replace(joints=joints)
