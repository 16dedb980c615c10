"""A take: what the cameras of a rig recorded together, frame by frame."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mmpose_sfda.errors import InputError
from mmpose_sfda.io import videos
from mmpose_sfda.io.footage import IMAGE_SUFFIXES, RESULTS_MARK, VIDEO_SUFFIXES, natural_order, walk
from mmpose_sfda.io.images import read_image
from mmpose_sfda.io.pairing import pair
from mmpose_sfda.io.poses2d import (
    Poses2D,
    frame_numbers,
    read_frame_files,
    read_mmpose_video,
    read_predicted,
)
from mmpose_sfda.skeletons.layout import Layout
from mmpose_sfda.skeletons.names import match_names

MAX_PEOPLE = 32  # in one view; the surest are kept


class Pictures:
    """One camera's video or folder of images."""

    def __init__(self, path: Path) -> None:
        self.path, self.fps = path, None
        self._images: dict[int, Path] = {}
        if path.is_dir():
            images = [each for each in walk(path) if each.suffix.lower() in IMAGE_SUFFIXES]
            self._images = dict(zip(frame_numbers(images), images))
            self.frames, self.size = len(images), read_image(images[0]).shape[1::-1]
        else:
            self.frames, self.fps, self.size = videos.describe(path)

    def read(self, numbers: range) -> Iterator[np.ndarray | None]:
        """The frames `numbers`; None for one that is missing or damaged."""
        if not self._images:
            yield from repeat(None, len(range(numbers.start, min(0, numbers.stop))))
            yield from videos.read_frames(self.path, range(max(0, numbers.start), numbers.stop))
        for number in numbers if self._images else ():
            try:
                yield read_image(self._images[number])
            except (KeyError, InputError):
                yield None
        yield from repeat(None)


@dataclass
class Inputs:
    """Each camera's files, by its name."""

    poses: dict[str, Poses2D] = field(default_factory=dict)
    pictures: dict[str, Path] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list)


def _is_predicted(path: Path) -> bool:
    return (path / "predictions.json").is_file()


def _kinds(path: Path) -> set[str]:
    """Whether a file or folder holds `poses`, `pictures` or both."""
    if _is_predicted(path) or (path / RESULTS_MARK).exists():
        return {"poses"} if _is_predicted(path) else set()
    suffixes = {each.suffix.lower() for each in (walk(path) if path.is_dir() else [path])}
    shows = suffixes & (IMAGE_SUFFIXES if path.is_dir() else VIDEO_SUFFIXES)
    return {kind for kind, held in (("poses", ".json" in suffixes), ("pictures", shows)) if held}


def _add_poses(inputs: Inputs, camera: str, path: Path) -> None:
    if path.is_dir() and _is_predicted(path):
        found = read_predicted(path)
        if len(found) != 1:
            raise InputError(f"{path} has the poses of {len(found)} clips. Name it as the INPUT.")
        _add_predicted(inputs, camera, *found.popitem())
        return
    files = [
        each for each in (walk(path) if path.is_dir() else [path]) if each.suffix.lower() == ".json"
    ]
    one_video = len(files) == 1 and b'"frame_id"' in files[0].read_bytes()
    inputs.poses[camera] = (
        read_mmpose_video(files[0])
        if one_video or path.is_file()
        else read_frame_files(path, files)
    )


def _add_predicted(inputs: Inputs, camera: str, footage: Path, poses: Poses2D) -> None:
    inputs.poses[camera] = poses
    if footage.exists():
        inputs.pictures.setdefault(camera, footage)


def _label(path: Path) -> str:
    return path.stem if path.suffix.lower() in {".json", *VIDEO_SUFFIXES} else path.name


def find_inputs(
    cameras: Sequence[str], folder: Path | None, named: Mapping[str, str | Path], calibration: Path
) -> Inputs:
    """The files of `cameras`: those `named`, and those in `folder` whose names match."""
    if unknown := set(named) - set(cameras):
        raise InputError(
            f"There is no camera {min(unknown)}. The cameras are {', '.join(cameras)}."
        )
    if folder and not folder.is_dir():
        raise InputError(f"{folder} is no folder. Name one with an input for each camera.")
    inputs, rest = Inputs(), [name for name in cameras if name not in named]
    given = {name: Path(path).expanduser() for name, path in named.items()}
    entries: list[Path] = []
    if folder and _is_predicted(folder):
        found = read_predicted(folder)
        for camera, footage in pair(rest, {path: _label(path) for path in found}).items():
            _add_predicted(inputs, camera, footage, found[footage])
    elif folder:
        taken = {path.resolve() for path in [calibration, *given.values()]}
        entries = [p for p in folder.iterdir() if p.resolve() not in taken and p.name[0] != "."]
    kinds = {path: _kinds(path) for path in [*sorted(entries, key=natural_order), *given.values()]}
    for name, path in given.items():
        if not path.exists() or not kinds[path]:
            raise InputError(
                f"{path} holds no video, images or 2D poses for camera {name}. Check the path."
            )
    for kind in ("pictures", "poses"):
        offered = {path: _label(path) for path in kinds if kind in kinds[path] and path in entries}
        chosen = pair(rest, offered) | {n: p for n, p in given.items() if kind in kinds[p]}
        inputs.unused += [str(path) for path in offered if path not in chosen.values()]
        for camera, path in chosen.items():
            if kind == "poses":
                _add_poses(inputs, camera, path)
            else:
                inputs.pictures[camera] = path
    return inputs


@dataclass
class Take:
    """The 2D poses of two or more cameras, in one layout and on one clock.

    Args:
        offsets: For each camera, its own number of the take's frame 0.
    """

    names: tuple[str, ...]
    sources: list[Poses2D]
    layout: Layout
    offsets: list[int]

    def __len__(self) -> int:
        """Up to the last frame that two cameras have."""
        return max(0, sorted(s.numbers.stop - n for s, n in zip(self.sources, self.offsets))[-2])

    @cached_property
    def _orders(self) -> list[list[int]]:
        """For each camera, where the layout's keypoints stand among its own, or -1."""
        ours = self.layout.keypoints
        orders = (match_names(ours, (s.layout or self.layout).keypoints) for s in self.sources)
        return [[-1 if index is None else index for index in order] for order in orders]

    def camera_poses(self, view: int, frames: Sequence[int]) -> list[np.ndarray]:
        """One camera's (P, K, 3) poses in each of `frames`."""
        source, order, found = self.sources[view], np.array(self._orders[view]), []
        for number in (frame + self.offsets[view] for frame in frames):
            poses = source.read(number)
            if len(poses) and poses.shape[1] != source.count:
                raise InputError(
                    f"Frame {number} of {source.origin} has {poses.shape[1]} keypoints, and "
                    f"earlier ones have {source.count}. Use one model for all frames."
                )
            if not len(poses):
                found.append(np.zeros((0, len(order), 3)))
                continue
            surest = np.argsort(-poses[..., 2].sum(axis=1), kind="stable")[:MAX_PEOPLE]
            found.append(poses[surest][:, order] * (order >= 0)[:, None])
        return found

    def poses(self, frames: Sequence[int]) -> Tensor:
        """(F, V, P, K, 3) x, y and score in `frames`. A slot with no pose is 0."""
        views = [self.camera_poses(view, frames) for view in range(len(self.names))]
        slots = max((len(poses) for view in views for poses in view), default=0)
        block = np.zeros(
            (len(frames), len(views), max(slots, 1), len(self.layout.keypoints), 3), np.float32
        )
        for view, own in enumerate(views):
            for frame, poses in enumerate(own):
                block[frame, view, : len(poses)] = poses
        return torch.from_numpy(block)
