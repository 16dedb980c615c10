"""The common faults of a rig, each as the correction that would undo it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.rig.diagnosis.hypotheses import Hypothesis
from mmpose_sfda.skeletons.names import mirror_order

MOST_FRAMES_OFF = 60
_UNIT_RATIOS = (1000, 100, 25.4, 10, 0.1, 1 / 25.4, 0.01, 0.001)
# Where a pixel lies in the image that was calibrated, given that image's last column and row.
Flip = Callable[[Tensor, Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]
_TURNS: dict[str, Flip] = {
    "90° clockwise": lambda x, y, right, bottom: (y, bottom - x),
    "90° anticlockwise": lambda x, y, right, bottom: (right - y, x),
    "180°": lambda x, y, right, bottom: (right - x, bottom - y),
}
Views = tuple[int, ...]
Shifted = Callable[[int, int], Tensor]  # a camera's poses, so many frames after the hypothesis's


class Correction(NamedTuple):
    """A suspected fault, and the rig and poses as they would be without it."""

    kind: str
    views: Views
    message: str  # with {whose} for the cameras, and {name} for the first one's name
    hypothesis: Hypothesis
    before: Hypothesis | None = (
        None  # what to compare it with, if not the hypothesis that it came from
    )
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


def _best_fitting(values: Iterable[Any], views: Views, make: Callable[[Any], Hypothesis]) -> Any:
    return min(values, key=lambda value: make(value).mean(views))


def _extrinsics(hypothesis: Hypothesis, views: Views) -> Iterator[Correction]:
    for how, other in inversions(hypothesis.cameras):
        message = f"The extrinsics of {{whose}} seem inverted: {how}. Correct the calibration."
        yield Correction("inverted", views, message, hypothesis.with_cameras(other, views))
    for ratio in _UNIT_RATIOS if views != hypothesis.views else ():
        other = hypothesis.cameras._replace(translation=hypothesis.cameras.translation * ratio)
        message = (
            f"The translation of {{whose}} seems to be in the wrong unit. Multiply it by "
            f"{ratio:.4g}."
        )
        yield Correction("unit", views, message, hypothesis.with_cameras(other, views))


def _flipped(
    hypothesis: Hypothesis, views: Views, back: Flip, sized: bool, order: list[int] | slice
) -> Hypothesis:
    """With some cameras' pixels moved `back`, and their keypoints in another `order`."""
    sizes = hypothesis.cameras.size
    sizes = sizes if sized else sizes.mean(dim=0).expand_as(sizes)

    def turned(stretch: Tensor) -> Hypothesis:
        def own(view: int) -> Tensor:
            x, y, score = hypothesis.poses[view][:, :, order].unbind(-1)
            return torch.stack([*back(x, y, *(sizes[view] * stretch - 1)), score], dim=-1)

        return hypothesis.with_poses({view: own(view) for view in views})

    stretch = torch.ones(2)
    for step in () if sized else (0.03, 0.01):  # a guessed size is a little off
        for axis in torch.eye(2):
            stretch = _best_fitting(
                (stretch + n * step * axis for n in (0, -1, 1, -2, 2)), views, turned
            )
    return turned(stretch)


def _flips(
    hypothesis: Hypothesis, views: Views, sized: bool, keypoints: Sequence[str]
) -> Iterator[Correction]:
    same, twins = slice(None), mirror_order(keypoints)
    for how, back in _TURNS.items():
        message = (
            f"The images of {{whose}} seem rotated: turned {how} from those that were calibrated. "
            "Turn them back."
        )
        yield Correction("rotated", views, message, _flipped(hypothesis, views, back, sized, same))
    # A 2D model takes a mirror image's left for its right, but poses may be mirrored afterwards.
    message = "The images of {whose} seem mirrored. Flip them back, and find the 2D poses again."
    for order in (twins, same):
        yield Correction(
            "mirrored", views, message, _flipped(hypothesis, views, _mirror, sized, order)
        )
    message = (
        "Left and right seem swapped in the 2D poses of {whose}. Check their keypoints' names."
    )
    swapped = hypothesis.with_poses({v: hypothesis.poses[v][:, :, twins] for v in views})
    yield Correction("sides", views, message, swapped)


def _mirror(x: Tensor, y: Tensor, right: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
    return right - x, y


def _zooms(hypothesis: Hypothesis, views: Views) -> Iterator[Correction]:
    def zoomed(zoom: float) -> Hypothesis:
        return hypothesis.with_poses(
            {v: hypothesis.poses[v] / torch.tensor([zoom, zoom, 1]) for v in views}
        )

    zoom = 1.0
    for step, reach in ((1.06, 26), (1.01, 4), (1.002, 3)):
        zoom = _best_fitting((zoom * step ** np.arange(-reach, reach + 1)).tolist(), views, zoomed)
    message = (
        f"The images of {{whose}} seem resized: {zoom:.2f} times the size that was calibrated. "
        "Use the original footage, or scale the camera matrix."
    )
    if abs(np.log(zoom)) > 0.1:  # a slighter one would as well mimic a camera that has turned
        yield Correction("resized", views, message, zoomed(zoom))


def spatial_corrections(
    hypothesis: Hypothesis, suspects: list[int], sized: bool, keypoints: Sequence[str]
) -> Iterator[Correction]:
    """Corrections of extrinsics, turned or mirrored images, image size and swapped inputs.

    They are tried on each suspect camera and, if most are suspects, on all cameras at once.
    """
    groups: list[Views] = [(view,) for view in suspects]
    for views in groups + [hypothesis.views] * (2 * len(suspects) > len(hypothesis.views)):
        yield from _extrinsics(hypothesis, views)
        yield from _flips(hypothesis, views, sized, keypoints)
        yield from _zooms(hypothesis, views)
    message = "The inputs of {whose} seem swapped. Exchange them with --camera NAME=PATH."
    for a, b in combinations(hypothesis.views, 2):
        if a in suspects or b in suspects:
            swapped = hypothesis.with_poses({a: hypothesis.poses[b], b: hypothesis.poses[a]})
            yield Correction("swapped", (a, b), message, swapped)


def time_correction(hypothesis: Hypothesis, view: int, shifted: Shifted, brief: bool) -> Correction:
    """The time offset at which one camera agrees best with the others.

    One that is `brief` lasts for a part of the recording, so `--offset` cannot cure it.
    """

    def delayed(frames: int) -> Hypothesis:
        return hypothesis.with_poses({view: shifted(view, frames)})

    def overlapping(offsets: range) -> list[int]:
        """The offsets that keep half the frames, smallest first. Fewer could agree by chance."""
        filled = {n: int(shifted(view, n).flatten(1).any(dim=1).sum()) for n in [0, *offsets]}
        return sorted((n for n in filled if 2 * filled[n] >= filled[0]), key=abs)

    frames = _best_fitting(
        overlapping(range(-MOST_FRAMES_OFF, MOST_FRAMES_OFF + 1, 3)), (view,), delayed
    )
    frames = _best_fitting(overlapping(range(frames - 2, frames + 3)), (view,), delayed)
    message = (
        f"There seems to be a time offset: {{whose}} shows each moment {abs(frames)} frame(s) "
        f"{'later' if frames > 0 else 'earlier'} than the others. "
    )
    cure = "It may have dropped frames. Use the parts before and after apart."
    message += cure if brief else f"Add to its offset: --offset {{name}}={frames}"
    # An offset pairs two parts of the recording, and may leave the hard frames out. So it must beat
    # each of those parts as it is.
    kept = shifted(view, frames).flatten(1).any(dim=1)[:, None, None, None]
    parts = (
        {view: hypothesis.poses[view] * kept},
        {each: shifted(each, frames) for each in hypothesis.views},
    )
    before = min(map(hypothesis.with_poses, parts), key=lambda part: part.mean((view,)))
    correction = Correction("offset", (view,), message, delayed(frames), before)
    # A few frames' offset costs little, and nothing else would mimic it.
    return correction._replace(share=0.88) if abs(frames) <= MOST_FRAMES_OFF / 3 else correction
