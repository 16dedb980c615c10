"""Faults of random sizes, to plant in a sound rig."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from drawn_rigs import KEYPOINTS, Scene, direction, moved
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor

from mmpose_sfda.skeletons.names import mirror_order

Planted = tuple[Scene, str]  # and the fault's size, in words


def _size(rng: Generator, least: float, most: float) -> float:
    return float(np.exp(rng.uniform(np.log(least), np.log(most))))


def _signed(rng: Generator, least: float, most: float) -> float:
    return _size(rng, least, most) * int(rng.choice([-1, 1]))


def _showing(scene: Scene, view: int, poses: Tensor) -> Scene:
    """With one camera's (F, P, K, 3) poses replaced."""
    changed = scene.poses.clone()
    changed[:, view] = poses.where(poses[..., 2:] > 0, 0)
    return replace(scene, poses=changed)


def _warped(scene: Scene, view: int, warp: Callable[[Tensor], Tensor]) -> Scene:
    """With a function of one camera's (F, P, K, 2) pixels, counted from its image's middle."""
    own, middle = scene.poses[:, view], scene.cameras.size[view] / 2
    return _showing(
        scene, view, torch.cat([warp(own[..., :2] - middle) + middle, own[..., 2:]], -1)
    )


def _timed(scene: Scene, view: int, frames: np.ndarray) -> Scene:
    """With one camera showing other `frames`, and nobody where there are none."""
    frames, count = frames.round().astype(int), len(scene.poses)
    inside = torch.tensor((frames >= 0) & (frames < count))[:, None, None, None]
    return _showing(scene, view, scene.poses[frames.clip(0, count - 1), view] * inside)


def _during(scene: Scene, faulty: Scene, start: int, stop: int | None = None) -> Scene:
    poses = scene.poses.clone()
    poses[start:stop] = faulty.poses[start:stop]
    return replace(scene, poses=poses)


def _stretch(scene: Scene, rng: Generator) -> tuple[int, int]:
    length = round(len(scene.poses) * _size(rng, 0.1, 0.6))
    return (start := int(rng.integers(len(scene.poses) - length + 1))), start + length


def _lens(scene: Scene, view: int, field: str, change: Callable[[Tensor], Tensor]) -> Scene:
    values = getattr(scene.cameras, field).clone()
    values[view] = change(values[view])
    return replace(scene, cameras=scene.cameras._replace(**{field: values}))


def turned(scene: Scene, view: int, rng: Generator) -> Planted:
    angle = _size(rng, 0.2, 8)
    cameras = moved(scene.cameras, view, angle * direction(rng), np.zeros(3))
    return replace(scene, cameras=cameras), f"{angle:.1f}°"


def displaced(scene: Scene, view: int, rng: Generator) -> Planted:
    step = _size(rng, 20, 800)
    cameras = moved(scene.cameras, view, np.zeros(3), step * direction(rng))
    return replace(scene, cameras=cameras), f"{step:.0f} mm"


def focal_length(scene: Scene, view: int, rng: Generator) -> Planted:
    zoom = float(np.exp(_signed(rng, 0.02, 0.4)))
    return _lens(scene, view, "focal", lambda focal: focal * zoom), f"{zoom:.2f} times"


def distortion(scene: Scene, view: int, rng: Generator) -> Planted:
    k1 = _signed(rng, 0.05, 0.8)
    return _lens(scene, view, "distortion", lambda d: d + k1 * torch.eye(8)[0]), f"k1 {k1:+.2f}"


def mirrored(scene: Scene, view: int, _: Generator) -> Planted:
    scene = _showing(scene, view, scene.poses[:, view][:, :, mirror_order(KEYPOINTS)])
    return _warped(scene, view, lambda xy: xy * torch.tensor([-1, 1])), ""


def sides_swapped(scene: Scene, view: int, _: Generator) -> Planted:
    return _showing(scene, view, scene.poses[:, view][:, :, mirror_order(KEYPOINTS)]), ""


def late(scene: Scene, view: int, rng: Generator) -> Planted:
    frames = round(_signed(rng, 1, 30))
    return _timed(scene, view, np.arange(len(scene.poses)) - frames), f"{frames} frames"


def dropped_frames(scene: Scene, view: int, rng: Generator) -> Planted:
    time, count = np.arange(len(scene.poses)), round(_size(rng, 2, 20))
    at = round(len(time) * rng.uniform(0.2, 0.85))
    return _timed(scene, view, time + count * (time >= at)), f"{count} at frame {at}"


def bumped(scene: Scene, view: int, rng: Generator) -> Planted:
    share, at = _size(rng, 0.004, 0.08), round(len(scene.poses) * rng.uniform(0.2, 0.85))
    step = torch.tensor(direction(rng)[:2]).float()
    step *= share * scene.cameras.size[view, 0] / step.norm()
    faulty = _warped(scene, view, lambda xy: xy + step)
    return _during(scene, faulty, at), f"{step.norm():.0f} px from frame {at}"


def blind(scene: Scene, view: int, rng: Generator) -> Planted:
    start, stop = _stretch(scene, rng)
    faulty = _showing(scene, view, 0 * scene.poses[:, view])
    return _during(scene, faulty, start, stop), f"frames {start}-{stop}"


def noisy(scene: Scene, view: int, rng: Generator) -> Planted:
    spread = _size(rng, 3, 30)
    noise = torch.tensor(rng.normal(0, spread, scene.poses[:, view, ..., :2].shape)).float()
    return _warped(scene, view, lambda xy: xy + noise), f"{spread:.0f} px"


def scaled(scene: Scene, _: int, rng: Generator) -> Planted:
    scale = float(np.exp(_signed(rng, 0.1, 1)))
    cameras = scene.cameras._replace(translation=scale * scene.cameras.translation)
    return replace(scene, cameras=cameras), f"{scale:.2f} times"


def tilted(scene: Scene, _: int, rng: Generator) -> Planted:
    angle, heading = _size(rng, 3, 45), rng.uniform(0, 2 * np.pi)
    turn = Rotation.from_rotvec(angle * np.r_[np.cos(heading), np.sin(heading), 0], degrees=True)
    rotation = scene.cameras.rotation @ torch.tensor(turn.as_matrix()).float()
    return replace(scene, cameras=scene.cameras._replace(rotation=rotation)), f"{angle:.0f}°"


def frozen(scene: Scene, view: int, rng: Generator) -> Planted:
    start, stop = _stretch(scene, rng)
    faulty = _timed(scene, view, np.full(len(scene.poses), start))
    return _during(scene, faulty, start, stop), f"frames {start}-{stop}"


def repeated_frames(scene: Scene, view: int, rng: Generator) -> Planted:
    times = round(_size(rng, 2, 15))
    return _timed(scene, view, np.arange(len(scene.poses)) // times * times), f"{times} times each"


def unsteady_clock(scene: Scene, view: int, rng: Generator) -> Planted:
    time, reach = np.arange(len(scene.poses)), _size(rng, 1, 10)
    frames = time + reach * np.sin(2 * np.pi * time / rng.uniform(30, 150))
    return _timed(scene, view, frames.clip(0, time[-1])), f"by {reach:.1f} frames"


def another_take(scene: Scene, view: int, _: Generator) -> Planted:
    return _timed(scene, view, np.arange(len(scene.poses))[::-1]), ""


def shaking(scene: Scene, view: int, rng: Generator) -> Planted:
    reach, time = _size(rng, 3, 40), np.arange(len(scene.poses))[:, None, None, None]
    step = reach * np.sin(2 * np.pi * time / rng.uniform(4, 40, 2) + rng.uniform(0, 7, 2))
    return _warped(scene, view, lambda xy: xy + torch.tensor(step).float()), f"{reach:.0f} px"


def sagging(scene: Scene, view: int, rng: Generator) -> Planted:
    reach = _size(rng, 5, 80)
    step = torch.linspace(0, reach, len(scene.poses))[:, None, None, None] * torch.tensor([0, -1])
    return _warped(scene, view, lambda xy: xy + step), f"{reach:.0f} px in the end"


def refocusing(scene: Scene, view: int, rng: Generator) -> Planted:
    zoom, (start, stop) = float(np.exp(_signed(rng, 0.03, 0.3))), _stretch(scene, rng)
    faulty = _warped(scene, view, lambda xy: xy * zoom)
    return _during(scene, faulty, start, stop), f"{zoom:.2f} times in frames {start}-{stop}"


def cropped(scene: Scene, view: int, rng: Generator) -> Planted:
    step = _size(rng, 4, 120) * torch.eye(2)[rng.integers(2)]
    return _warped(scene, view, lambda xy: xy - step), f"by {step.round().tolist()} px"


def stretched(scene: Scene, view: int, rng: Generator) -> Planted:
    zoom = (_signed(rng, 0.02, 0.3) * torch.eye(2)[rng.integers(2)]).exp()
    return _warped(scene, view, lambda xy: xy * zoom), "{:.2f} by {:.2f}".format(*zoom)


def sheared(scene: Scene, view: int, rng: Generator) -> Planted:
    shear = _signed(rng, 0.02, 0.3)
    return _warped(scene, view, lambda xy: xy @ torch.tensor([[1, 0], [shear, 1]])), f"{shear:.2f}"


def behind_glass(scene: Scene, view: int, rng: Generator) -> Planted:
    """A pane moves one side of the image."""
    step = _size(rng, 8, 80) * torch.nn.functional.normalize(
        torch.tensor(direction(rng)[:2]), dim=0
    )
    own = scene.poses[:, view]
    edge = own[..., 0][own[..., 2] > 0].quantile(rng.uniform(0.3, 0.8))
    pane = own[..., :1] > edge
    return _warped(scene, view, lambda xy: xy + step.float() * pane), f"{step.norm():.0f} px"


def keypoints_mixed(scene: Scene, view: int, rng: Generator) -> Planted:
    order, some = np.arange(len(KEYPOINTS)), rng.choice(15, rng.integers(2, 7), replace=False)
    order[some] = np.roll(some, 1)
    return _showing(scene, view, scene.poses[:, view][:, :, order]), f"{len(some)} of them"


def lenses_exchanged(scene: Scene, view: int, _: Generator) -> Planted:
    order = np.arange(len(scene.cameras.focal))
    order[[0, view]] = view, 0
    other = scene.cameras.take(order)
    poses = dict(rotation=scene.cameras.rotation, translation=scene.cameras.translation)
    return replace(scene, cameras=other._replace(**poses)), ""


def all_slightly_off(scene: Scene, _: int, rng: Generator) -> Planted:
    cameras, angle = scene.cameras, _size(rng, 0.2, 2)
    for view in range(len(cameras.focal)):
        cameras = moved(cameras, view, angle * direction(rng), np.zeros(3))
    return replace(scene, cameras=cameras), f"{angle:.1f}°"


# The kinds on which the checks' limits were set.
KNOWN = [
    turned,
    displaced,
    focal_length,
    distortion,
    mirrored,
    sides_swapped,
    late,
    dropped_frames,
    bumped,
    blind,
    noisy,
    scaled,
    tilted,
]
# Kinds that were first run after the checks had been fixed.
UNFORESEEN = [
    frozen,
    repeated_frames,
    unsteady_clock,
    another_take,
    shaking,
    sagging,
    refocusing,
    cropped,
    stretched,
    sheared,
    behind_glass,
    keypoints_mixed,
    lenses_exchanged,
    all_slightly_off,
]
