"""How well the footage determines each camera."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.multiview.calibration.adjustment import FOCAL, Adjusted, moved
from mmpose_sfda.multiview.calibration.world import Similarity

_DRAWS, _SHRUNK = 200, 1e-3  # draws are shrunk, so that the world's free place stays linear


class Certainty(NamedTuple):
    """Standard errors, each of shape (V,)."""

    rotation: np.ndarray  # in degrees, against the other cameras
    position: np.ndarray  # in the world's unit, against the rig as a whole
    focal: np.ndarray  # as a share of it


def view_rotations(cameras: Camera) -> np.ndarray:
    """(V, 3, 3) each camera's rotation, as if its axis went through the middle of its image.

    A shift of the principal point and a small turn nearly cancel, so bodies cannot tell them apart.
    This is the rotation that they do determine, and on which 3D poses depend.
    """
    off = (((cameras.size - 1) / 2 - cameras.principal) / cameras.focal).double().numpy()
    turns = Rotation.from_rotvec(np.arctan(np.c_[off[:, 1], -off[:, 0], np.zeros(len(off))]))
    return turns.as_matrix() @ cameras.rotation.double().numpy()


def rotation_errors(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(V, V) in degrees: how two rigs' (V, 3, 3) rotations differ between each pair of cameras."""
    changes = first.mT @ second
    between = (changes[:, None].mT @ changes).reshape(-1, 3, 3)
    return np.rad2deg(Rotation.from_matrix(between).magnitude()).reshape(len(first), -1)


def certainty_of(adjusted: Adjusted) -> Certainty:
    """The spread of rigs that are drawn from the adjustment's covariance."""
    cameras, (views, unknowns) = adjusted.cameras.to(torch.float64), adjusted.covariance.shape[:2]
    values, vectors = np.linalg.eigh(adjusted.covariance.reshape(views * unknowns, -1))
    noise = np.random.default_rng(0).normal(size=(_DRAWS, len(values))) * values.clip(0) ** 0.5
    draws = (noise @ vectors.T).reshape(_DRAWS, views, unknowns)
    cameras = moved(cameras, 0 * draws[0], adjusted.size)
    turns, shifts = [], []
    for draw in draws:
        drawn = moved(cameras, _SHRUNK * draw, adjusted.size)
        turns.append(rotation_errors(view_rotations(drawn), view_rotations(cameras)))
        back = Similarity.between(drawn, cameras).cameras(drawn)
        shifts.append((back.position - cameras.position).norm(dim=-1).numpy())
    pairs, position = (
        np.sqrt(np.mean(np.square(each), axis=0)) / _SHRUNK for each in (turns, shifts)
    )
    rotation = np.median(pairs[~np.eye(views, dtype=bool)].reshape(views, -1), axis=1)
    return Certainty(rotation, position, draws[..., FOCAL].std(axis=0))
