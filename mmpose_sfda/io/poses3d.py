"""3D poses in files: poses3d.json, and each body's track in other tools' formats."""

import contextlib
import json
import tempfile
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from mmpose_sfda.errors import check_version
from mmpose_sfda.geometry.cameras import Rig
from mmpose_sfda.geometry.support import joint_support
from mmpose_sfda.io.arrays import parsing
from mmpose_sfda.io.calibration.world import UNITS, UP_AXES
from mmpose_sfda.io.files import atomic, read_json
from mmpose_sfda.io.rig_poses import RigPoses
from mmpose_sfda.io.tracks import TRACK_FORMATS, Track

FORMAT_VERSION = 1
_FRAMES_AT_ONCE = 32
_FEWEST_FRAMES = 10  # in which a body must be seen, to get files of its own


class Frame3D(NamedTuple):
    """The people of one frame."""

    number: int
    ids: list[int]
    joints: np.ndarray  # (N, K, 3) millimetres; NaN where unseen
    scores: np.ndarray  # (N, K)
    time: float | None = None  # in seconds, if the frame rate is known
    seen: np.ndarray | None = None  # the frame's (V, P, K, 3) 2D poses, if they are at hand


Writer = Callable[[Frame3D], None]


@contextlib.contextmanager
def json_writer(path: Path, names: Sequence[str], fps: float | None) -> Iterator[Writer]:
    """Yields a function that adds a frame to `path`, which appears once the block ends."""
    head = json.dumps(dict(version=FORMAT_VERSION, units="mm", fps=fps, keypoints=list(names)))
    separators = iter([""])

    def write(frame: Frame3D) -> None:
        people = [
            dict(
                id=person,
                score=round(float(scores.mean()), 3),
                xyz=np.where(np.isfinite(joints), joints.astype(float).round(2), None).tolist(),
                scores=scores.astype(float).round(3).tolist(),
            )
            for person, joints, scores in zip(frame.ids, frame.joints, frame.scores)
        ]
        time = None if frame.time is None else round(frame.time, 6)
        line = json.dumps(dict(frame=frame.number, time=time, people=people))
        file.write(f"{next(separators, ',')}\n{line}")

    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write(head[:-1] + ', "frames": [')
        yield write
        file.write("\n]}\n")


def written_frames(path: Path) -> Iterator[Frame3D]:
    """The frames of a file just as `json_writer` left it, one at a time."""
    with path.open(encoding="utf-8") as file:
        count = len(json.loads(next(file) + "]}")["keypoints"])
        for frame in (json.loads(line.rstrip(",\n")) for line in file if line[0] == "{"):
            people = frame["people"]
            joints, scores = (
                np.array([p[k] for p in people], np.float32) for k in ("xyz", "scores")
            )
            shape = len(people), count
            yield Frame3D(
                frame["frame"],
                [person["id"] for person in people],
                joints.reshape(*shape, 3),
                scores.reshape(shape),
                frame["time"],
            )


def read_poses(path: Path) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The keypoints' names in a poses3d.json, with all its (N, K, 3) poses and (N, K) scores."""
    with parsing(path, "`keypoints` and `frames`", "Name a poses3d.json of `rig predict`."):
        contents = read_json(path)
        check_version(contents["version"], FORMAT_VERSION, path)
        names = [str(name) for name in contents["keypoints"]]
        people = [person for frame in contents["frames"] for person in frame["people"]]
        joints, scores = (np.array([p[key] for p in people], float) for key in ("xyz", "scores"))
        shape = len(people), len(names)
        return names, joints.reshape(*shape, 3), scores.reshape(shape)


@contextlib.contextmanager
def _track_writer(folder: Path, rig: Rig, poses: RigPoses, world: np.ndarray) -> Iterator[Writer]:
    """Yields a function that takes frames. They wait on disk, and are read back body by body."""
    names = poses.layout.keypoints
    size = 6 * len(names) * np.float32().nbytes
    # For each body, a pair for each of its frames: that frame's number, and its place on disk.
    index: dict[int, array[int]] = defaultdict(lambda: array("q"))

    waiting: list[Frame3D] = []

    def flush() -> None:
        shown = [poses.read([f.number])[0] if f.seen is None else f.seen for f in waiting]
        slots = [torch.as_tensor(each).transpose(0, 1) for each in shown]
        seen = pad_sequence(slots, batch_first=True).transpose(1, 2).numpy()
        joints = np.concatenate([frame.joints for frame in waiting])
        scores = np.concatenate([frame.scores for frame in waiting])
        support = joint_support(rig, seen.repeat([len(f.ids) for f in waiting], axis=0), joints)
        bodies = [(person, frame.number) for frame in waiting for person in frame.ids]
        for (person, number), row in zip(bodies, np.dstack([joints, scores, *support])):
            index[person].extend([number, spool.tell()])
            spool.write(row.astype(np.float32).tobytes())
        waiting.clear()

    def write(frame: Frame3D) -> None:
        if frame.ids:
            waiting.append(frame)
        if len(waiting) == _FRAMES_AT_ONCE:
            flush()

    def track_of(pairs: Sequence[int]) -> Track:
        frames = range(pairs[0], pairs[-2] + 1)
        values = np.full((len(frames), len(names), 6), np.nan, np.float32)
        for number, place in zip(pairs[::2], pairs[1::2]):
            spool.seek(place)
            values[number - frames.start].flat = np.frombuffer(spool.read(size), np.float32)
        scores, errors, views = np.moveaxis(values[..., 3:], -1, 0)
        whole = poses.frames, poses.fps, poses.time_of, world
        return Track(names, frames, values[..., :3], scores, errors, views, *whole)

    with tempfile.TemporaryFile(dir=folder) as spool:
        yield write
        if waiting:
            flush()
        fewest = min(2 * _FEWEST_FRAMES, max(map(len, index.values()), default=0))
        for person, pairs in index.items():
            if len(pairs) >= fewest:
                track = track_of(pairs)
                for each in TRACK_FORMATS.values():
                    if poses.fps or not each.needs_fps:
                        each.write(folder / f"person_{person}{each.suffix}", track)


@contextlib.contextmanager
def result_writers(
    folder: Path, rig: Rig, poses: RigPoses, units: str, up: str
) -> Iterator[list[Writer]]:
    """Yields all the writers of a result folder. Give each of them every frame, in order.

    When the block ends, `folder` has poses3d.json and each body's files of `TRACK_FORMATS`. A body
    seen in under 10 frames gets none, unless nobody is seen more.

    Args:
        poses: The 2D poses that the frames come from. Those of a frame with no `seen` are read
            again, for its reprojection errors.
        units: The unit of the calibration's file.
        up: Its axis that points up.

    Example:
        >>> with result_writers(folder, rig, poses, calibration.units, calibration.up) as writers:
        ...     for frame in frames:
        ...         for write in writers:
        ...             write(frame)
    """
    # poses3d.json is finished first, so it outlives a failure of any other file.
    with (
        _track_writer(folder, rig, poses, UNITS[units] * UP_AXES[up]) as tracks,
        json_writer(folder / "poses3d.json", poses.layout.keypoints, poses.fps) as whole,
    ):
        yield [whole, tracks]
