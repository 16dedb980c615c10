"""Gives a self-calibrated rig its world: a scale, a level floor and an origin."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.skeletons.convert import convert
from mmpose_sfda.skeletons.layout import Layout
from mmpose_sfda.skeletons.names import canonical

# Lengths as shares of a person's height, after Drillis and Contini's table of 1966.
_LEGS = {"*_hip-*_knee": 0.245, "*_knee-*_ankle": 0.246, "mid_hip-neck": 0.288}
_ARMS = {"*_shoulder-*_elbow": 0.186, "*_elbow-*_wrist": 0.146}
_SOLES = dict(heel=0.015, big_toe=0.012, small_toe=0.012, ankle=0.045)  # above the floor
_LEAN, _STEP = 0.03, 0.012  # how far bodies lean on average, in radians; and feet, in heights
_FOOTPRINTS = 20  # that a take's feet are worth, as they repeat their errors
_MOVED = 1.0  # degrees, from which a camera that turned more than most has moved


class Similarity(NamedTuple):
    """A change of world: each point becomes `scale * rotation @ point + shift`."""

    scale: float
    rotation: np.ndarray
    shift: np.ndarray

    @classmethod
    def between(cls, cameras: Camera, targets: Camera) -> Similarity:
        """The one that takes `cameras` nearest to `targets`, in direction and then in place."""
        turns = (targets.rotation.mT @ cameras.rotation).double().numpy()
        rotation = Rotation.from_matrix(turns).mean().as_matrix()
        own = cameras.position.double().numpy() @ rotation.T
        wanted = targets.position.double().numpy()
        scale = float(np.sqrt(wanted.var(axis=0).sum() / own.var(axis=0).sum()))
        return cls(scale, rotation, wanted.mean(axis=0) - scale * own.mean(axis=0))

    def points(self, points: np.ndarray) -> np.ndarray:
        """(..., 3) in the new world."""
        return self.scale * points @ self.rotation.T + self.shift

    def cameras(self, cameras: Camera) -> Camera:
        """The same cameras in the new world."""
        rotation = cameras.rotation @ torch.from_numpy(self.rotation.T).to(cameras.rotation)
        position = torch.from_numpy(self.points(cameras.position.numpy())).to(rotation)
        return cameras._replace(
            rotation=rotation, translation=-(rotation @ position[..., None])[..., 0]
        )


def unmoved(cameras: Camera, given: Camera) -> np.ndarray:
    """The largest group of `cameras` that stand to each other as the `given` ones do."""
    turns = (given.rotation.mT @ cameras.rotation).double().numpy()
    between = Rotation.from_matrix((turns[:, None].mT @ turns).reshape(-1, 3, 3))
    apart = np.rad2deg(between.magnitude()).reshape(len(turns), -1)
    nearest = np.sort(apart, axis=1)[:, len(turns) // 2]
    group = np.flatnonzero(apart[nearest.argmin()] <= max(_MOVED, 1.5 * nearest.min()))
    while len(group) > 2:  # a camera may also have moved without turning
        own, wanted = cameras.take(group), given.take(group)
        ratios = (
            torch.cdist(own.position, own.position) / torch.cdist(wanted.position, wanted.position)
        ).log()
        off = (ratios - ratios.nanmedian()).abs().nanmean(dim=1).nan_to_num(posinf=1e9)
        if off.max() < 0.05:
            break
        group = np.delete(group, int(off.argmax()))
    return group


def _named(joints: np.ndarray, names: Sequence[str], wanted: Sequence[str]) -> np.ndarray:
    own = [canonical(name) for name in names]
    # Some layouts' own neck and pelvis lie elsewhere than between the shoulders and the hips.
    own = [f"own_{name}" if name in ("neck", "mid_hip") else name for name in own]
    return convert(torch.from_numpy(joints), own, wanted).double().numpy()


def _median(values: np.ndarray) -> np.ndarray:
    return np.ma.median(np.ma.masked_invalid(values), axis=0).filled(np.nan)


def _links(chains: str) -> tuple[tuple[str, str], ...]:
    return Layout.of("", chains.replace("-", " "), chains).links


def rigid_bones(layout: Layout, count: int) -> list[tuple[int, int]]:
    """Pairs of the first `count` keypoints that keep their distance: limbs, or else the links."""
    names = [canonical(name) for name in layout.keypoints[:count]]
    links = [(canonical(a), canonical(b)) for a, b in layout.links]
    limbs = _links(" ".join([*_LEGS, *_ARMS]))
    found = [
        [(names.index(a), names.index(b)) for a, b in each if {a, b} <= {*names}]
        for each in (limbs, links)
    ]
    return found[0] or found[1]


def stature(joints: np.ndarray, names: Sequence[str]) -> float:
    """The typical height of people with (N, K, 3) `joints`, by their bones; NaN if none shows.

    The arms count only if the legs are out of view, since 2D models place their joints variously.
    """
    for table in (_LEGS, _LEGS | _ARMS):
        links = [(link, share) for chains, share in table.items() for link in _links(chains)]
        ends = _named(joints, names, [end for link, _ in links for end in link])
        lengths = _median(np.linalg.norm(ends[:, ::2] - ends[:, 1::2], axis=-1))
        if (known := np.isfinite(lengths)).sum() >= 3:
            return float(
                lengths[known].sum() / np.array([share for _, share in links])[known].sum()
            )
    return np.nan


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def up_of_cameras(cameras: Camera) -> np.ndarray:
    """(3,) the direction to which the rows of the images are most nearly level."""
    rotations = cameras.rotation.double().numpy()
    rows, tops = rotations[:, 0], -rotations[:, 1].mean(axis=0) - 0.2 * rotations[:, 2].mean(axis=0)
    return _unit(np.linalg.solve(rows.T @ rows + 0.05 * np.eye(3), tops))


def floor_of(
    joints: np.ndarray, names: Sequence[str], height: float
) -> tuple[np.ndarray, float | None]:
    """Which way is up for people of that `height`, and how far up the floor is, if feet show it.

    The floor is the plane through each body's lower foot. Where the feet cover too little ground
    to tilt it, the people's own uprightness decides.
    """
    ends = _named(joints, names, ["neck", "mid_hip", "left_ankle", "right_ankle"])
    axes = (
        _median(_unit(ends[:, 0] - ends[:, 2:].mean(axis=1))),
        _median(_unit(ends[:, 0] - ends[:, 1])),
    )
    up = _unit(next((each for each in axes if np.isfinite(each).all()), np.full(3, np.nan)))
    feet = _named(
        joints, names, [f"{side}_{part}" for part in _SOLES for side in ("left", "right")]
    )
    feet = feet[np.isfinite(feet[:, -2:]).all(axis=(1, 2))] / height
    if len(feet) < _FOOTPRINTS or np.isnan(up).any():
        return up, None
    above, sideways = np.repeat(list(_SOLES.values()), 2), np.linalg.svd(up[None])[2][1:]

    def heights(tilt: np.ndarray) -> np.ndarray:
        return np.nanmin(feet @ _unit(up + tilt @ sideways) - above, axis=1)

    def misses(values: np.ndarray) -> np.ndarray:
        off = (heights(values[:2]) - values[2]) / _STEP
        softened = np.sign(off) * np.sqrt(np.log1p(off**2) * _FOOTPRINTS / len(feet))
        return np.r_[softened, values[:2] / _LEAN]

    *tilt, level = least_squares(misses, [0, 0, np.median(heights(np.zeros(2)))], x_scale=0.01).x
    return _unit(up + tilt @ sideways), float(level * height)


def levelled(
    cameras: Camera, joints: np.ndarray, up: np.ndarray, floor: float | None, scale: float
) -> Similarity:
    """The world with z along `up`, and x to the right in the first camera's image.

    Its origin is under the middle of the `joints`: on the `floor`, or else at the lowest of them.
    """
    right = cameras.rotation[0, 0].double().numpy()
    if abs(right @ up) > 0.9:  # the camera lies on its side
        right = cameras.rotation[0, 1].double().numpy()
    ahead = _unit(np.cross(up, right))
    rotation = np.stack([np.cross(ahead, up), ahead, up])
    points = joints[np.isfinite(joints).all(axis=-1)] @ rotation.T
    level = np.quantile(points[:, 2], 0.01) if floor is None else floor
    return Similarity(scale, rotation, -scale * np.r_[np.median(points[:, :2], axis=0), level])
