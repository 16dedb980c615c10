"""Least squares over all frames of a track, with terms for its joints, bones and acceleration."""

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.sparse.linalg import LinearOperator, cg

from mmpose_sfda.geometry.motion import Bones

_CONJUGATE_STEPS = 12


def _banded(blocks: np.ndarray, stiffness: np.ndarray) -> np.ndarray:
    """The Cholesky factor of each joint's own (T, K, 3, 3) terms and its accelerations."""
    band, weight = np.zeros((7, *blocks.shape[:3])), stiffness[..., None]
    for offset in range(3):
        band[offset, ..., : 3 - offset] = np.diagonal(blocks, -offset, -2, -1)
    for start, factors in enumerate([(1, -2, 1), (4, -2), (1,)]):
        for lag, factor in enumerate(factors):
            band[3 * lag, start : start + len(weight)] += factor * weight
    return cholesky_banded(band.swapaxes(1, 2).reshape(7, -1), lower=True, check_finite=False)


def gauss_newton_step(
    joints: np.ndarray,
    information: np.ndarray,
    pull: np.ndarray,
    stiffness: np.ndarray,
    bones: Bones,
    bone_weights: np.ndarray,
) -> np.ndarray:
    """The change to (T, K, 3) `joints` that minimises the squared errors, with bones linearised.

    Conjugate gradients couple the joints, so the work grows only as T times K.

    Args:
        information: (T, K, 3, 3) the inverse covariance of what is known of each joint.
        pull: (T, K, 3) that matrix times the way from each joint to where it is known to be.
        stiffness: (T - 2, K) the weight of each second difference.
        bone_weights: (T, B) the weight of each bone's error in length.
    """
    count, size = len(joints), joints.shape[1]
    first, second = (np.eye(size)[end] for end in bones.ends.T)
    spans = first - second  # (B, K)
    # From here on time is the last axis, along which numpy is several times as fast.
    joints, information, pull, weights, bone_weights = (
        np.ascontiguousarray(np.moveaxis(each, 0, -1))
        for each in (joints, information, pull, stiffness, bone_weights)
    )

    def mixed(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.tensordot(matrix, rows, 1)

    vectors = mixed(spans, joints)
    lengths = np.linalg.norm(vectors, axis=1)
    ways = vectors / lengths[:, None].clip(1e-9)
    pulling = ways * bone_weights[:, None]

    def bending(points: np.ndarray) -> np.ndarray:
        bends = np.zeros((size, 3, count + 2))
        bends[..., 2:-2] = np.diff(points, 2) * weights[:, None]
        return np.diff(bends, 2)

    def stretching(errors: np.ndarray) -> np.ndarray:
        return mixed(spans.T, pulling * errors[:, None])

    def normal(flat: np.ndarray) -> np.ndarray:
        step = flat.reshape(joints.shape)
        own = np.einsum("kabt,kbt->kat", information, step)
        stretched = np.einsum("bat,bat->bt", mixed(spans, step), ways)
        return (own + bending(step) + stretching(stretched)).ravel()

    blocks = information + mixed(np.abs(spans.T), ways[:, None] * pulling[:, :, None])
    factor = _banded(np.moveaxis(blocks, -1, 0), stiffness)

    def uncoupled(flat: np.ndarray) -> np.ndarray:
        by_frame = flat.reshape(joints.shape).swapaxes(1, 2).ravel()
        solved = cho_solve_banded((factor, True), by_frame, check_finite=False)
        return solved.reshape(size, count, 3).swapaxes(1, 2).ravel()

    matrix, inverse = (
        LinearOperator((joints.size, joints.size), each, dtype=float)
        for each in (normal, uncoupled)
    )
    slope = pull - bending(joints) - stretching(lengths - bones.lengths[:, None])
    step = cg(matrix, slope.ravel(), rtol=1e-6, maxiter=_CONJUGATE_STEPS, M=inverse)[0]
    return np.ascontiguousarray(np.moveaxis(step.reshape(joints.shape), -1, 0))
