"""The common faults of a rig, each as a change that would undo it."""

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.rig.diagnosis.trials import Trial

MOST_FRAMES_OFF = 60
_UNIT_RATIOS = (1000, 100, 25.4, 10, 0.1, 1 / 25.4, 0.01, 0.001)
# For each way that an image may be turned, where its pixel lies in the one that was calibrated.
_TURNS: dict[str, Callable[..., tuple[Tensor, Tensor]]] = {
    "90° clockwise": lambda x, y, right, bottom: (y, bottom - x),
    "90° anticlockwise": lambda x, y, right, bottom: (right - y, x),
    "180°": lambda x, y, right, bottom: (right - x, bottom - y),
}
Views = tuple[int, ...]
Shifted = Callable[[int, int], Tensor]  # a camera's poses, so many frames after the trial's


class Cure(NamedTuple):
    """A trial with one fault undone."""

    kind: str
    views: Views
    message: str  # with {whose} for the cameras, and {name} for the first one's name
    trial: Trial
    before: Trial | None = None  # what to compare it with, if not the trial that it came from
    share: float = 0.7  # of that one's mismatch, at most, may be left


def inversions(cameras: Camera) -> Iterator[tuple[str, Camera]]:
    """The cameras that were meant, if their extrinsics were written in another convention."""
    turned, confused = cameras.rotation.mT, "position and translation are confused"

    def posed(rotation: Tensor, position: Tensor) -> Camera:
        translation = -(rotation @ position[..., None])[..., 0]
        return cameras._replace(rotation=rotation, translation=translation)

    yield "they lead from the camera to the world", posed(turned, cameras.translation)
    yield confused, posed(cameras.rotation, cameras.translation)
    yield confused, cameras._replace(translation=cameras.position)
    yield "the rotation is transposed", posed(turned, cameras.position)
    yield "the rotation is transposed", cameras._replace(rotation=turned)


def _best(values: Iterable[Any], views: Views, make: Callable[[Any], Trial]) -> Any:
    return min(values, key=lambda value: make(value).mean(views))


def _extrinsics(trial: Trial, views: Views) -> Iterator[Cure]:
    for how, other in inversions(trial.cameras):
        message = f"The extrinsics of {{whose}} seem inverted: {how}. Correct the calibration."
        yield Cure("inverted", views, message, trial.with_cameras(other, views))
    for ratio in _UNIT_RATIOS if views != trial.views else ():
        other = trial.cameras._replace(translation=trial.cameras.translation * ratio)
        message = (
            f"The translation of {{whose}} seems to be in the wrong unit. Multiply it by "
            f"{ratio:.4g}."
        )
        yield Cure("unit", views, message, trial.with_cameras(other, views))


def _turn(trial: Trial, views: Views, how: str, sized: bool) -> Cure:
    sizes = trial.cameras.size
    sizes = sizes if sized else sizes.mean(dim=0).expand_as(sizes)

    def turned(stretch: Tensor) -> Trial:
        def back(view: int) -> Tensor:
            x, y, score = trial.poses[view].unbind(-1)
            return torch.stack([*_TURNS[how](x, y, *(sizes[view] * stretch - 1)), score], dim=-1)

        return trial.with_poses({view: back(view) for view in views})

    stretch = torch.ones(2)
    for step in () if sized else (0.03, 0.01):  # a guessed size is a little off
        for axis in torch.eye(2):
            stretch = _best((stretch + n * step * axis for n in (0, -1, 1, -2, 2)), views, turned)
    message = (
        f"The images of {{whose}} seem rotated: turned {how} from those that were calibrated. "
        "Turn them back."
    )
    return Cure("rotated", views, message, turned(stretch))


def _zoom(trial: Trial, views: Views) -> Cure:
    def zoomed(zoom: float) -> Trial:
        return trial.with_poses({v: trial.poses[v] / torch.tensor([zoom, zoom, 1]) for v in views})

    zoom = 1.0
    for step, reach in ((1.06, 26), (1.01, 4), (1.002, 3)):
        zoom = _best((zoom * step ** np.arange(-reach, reach + 1)).tolist(), views, zoomed)
    message = (
        f"The images of {{whose}} seem resized: {zoom:.2f} times the size that was calibrated. "
        "Use the original footage, or scale the camera matrix."
    )
    return Cure("resized", views, message, zoomed(zoom))


def spatial_cures(trial: Trial, suspects: list[int], sized: bool) -> Iterator[Cure]:
    """For each suspect and, if most cameras are suspects, for all of them at once."""
    groups: list[Views] = [(view,) for view in suspects]
    for views in groups + [trial.views] * (2 * len(suspects) > len(trial.views)):
        yield from _extrinsics(trial, views)
        yield from (_turn(trial, views, how, sized) for how in _TURNS)
        yield _zoom(trial, views)
    message = "The inputs of {whose} seem swapped. Exchange them with --camera NAME=PATH."
    for a, b in combinations(trial.views, 2):
        if a in suspects or b in suspects:
            swapped = trial.with_poses({a: trial.poses[b], b: trial.poses[a]})
            yield Cure("swapped", (a, b), message, swapped)


def delay(trial: Trial, view: int, shifted: Shifted) -> Cure:
    """The time offset that suits one camera best."""

    def delayed(frames: int) -> Trial:
        return trial.with_poses({view: shifted(view, frames)})

    def overlapping(offsets: range) -> list[int]:
        """Nearest first. A few frames at a take's end could agree by chance."""
        filled = {n: int(shifted(view, n).flatten(1).any(dim=1).sum()) for n in [0, *offsets]}
        return sorted((n for n in filled if 2 * filled[n] >= filled[0]), key=abs)

    frames = _best(overlapping(range(-MOST_FRAMES_OFF, MOST_FRAMES_OFF + 1, 3)), (view,), delayed)
    frames = _best(overlapping(range(frames - 2, frames + 3)), (view,), delayed)
    message = (
        f"There seems to be a time offset: {{whose}} shows each moment {abs(frames)} frame(s) "
        f"{'later' if frames > 0 else 'earlier'} than the others. Add to its offset: "
        f"--offset {{name}}={frames}"
    )
    # An offset pairs two parts of the take, and may leave the hard frames out. So it must beat
    # each of those parts as it is.
    kept = shifted(view, frames).flatten(1).any(dim=1)[:, None, None, None]
    parts = {view: trial.poses[view] * kept}, {each: shifted(each, frames) for each in trial.views}
    before = min(map(trial.with_poses, parts), key=lambda part: part.mean((view,)))
    cure = Cure("offset", (view,), message, delayed(frames), before)
    # A few frames' offset costs little, and nothing else would mimic it.
    return cure._replace(share=0.88) if abs(frames) <= MOST_FRAMES_OFF / 3 else cure
