"""Fits one body's whole track at once: to its views, its own bones and its movement in time.

Inside, lengths are in body sizes. Every scale but those below is measured on the track itself.
"""

from typing import NamedTuple

import numpy as np
import torch

from mmpose_sfda.geometry.motion import Bones, evident_acceleration, median, noise_and_acceleration
from mmpose_sfda.geometry.tracking import body_sizes
from mmpose_sfda.geometry.trajectories import gauss_newton_step
from mmpose_sfda.multiview.bodies import make_a_body
from mmpose_sfda.multiview.triangulation import TOLERANCE, information

_ROUNDS = 4
_TAILS = 4  # the degrees of freedom of Student's t, by which a large error counts less
_LEAST_NOISE, _LEAST_BONE_SPREAD, _LEAST_HEIGHT_SPREAD = 1e-5, 0.003, 0.01
_HOLDING_BONES = 3  # to joints that a lone view shows: so many place a joint that it does not
_LOOSE = 0.3  # how far a joint may lie from its first guess
# A detector's errors last for several frames. So part of what is measured as acceleration is
# error, and a bone's errors in successive frames count for less than independent ones would.
_CALM, _SLACK = 0.4, 1.5
_ONE_VIEW, _NO_VIEW = 0.5, 0.05  # the fit's own joints: their share of the 2D score, or their score


class Sightings(NamedTuple):
    """What single frames show of N bodies. In a track, they are its frames in order."""

    frames: np.ndarray  # (N,)
    joints: np.ndarray  # (N, K, 3) NaN where the frame alone does not place one
    scores: np.ndarray  # (N, K)
    covariances: np.ndarray  # (N, K, 3, 3) up to a common factor
    rays: np.ndarray  # (N, K, V, 3)
    ray_scores: np.ndarray  # (N, K, V) 0 where a view does not show the joint


def _filled(frames: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(T, ...) values with each NaN interpolated in time. A series that is all NaN becomes 0."""
    filled = np.zeros((values[0].size, len(frames)))
    for new, old in zip(filled, values.reshape(len(frames), -1).T):
        if (known := np.isfinite(old)).any():
            new[:] = np.interp(frames, frames[known], old[known])
    return filled.T.reshape(values.shape)


def _offsets(track: Sightings, origins: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """(T, K, V, 3) the shortest way from each joint to each of its rays."""
    ways = origins - joints[:, :, None]
    return ways - track.rays * np.einsum("tkva,tkva->tkv", ways, track.rays)[..., None]


def _information(rays: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return information(torch.from_numpy(rays), torch.from_numpy(weights)).numpy()


def _first_guess(track: Sightings, origins: np.ndarray) -> np.ndarray:
    """Unplaced joints keep their place in the body, and an unplaced body moves onto its rays."""
    known = np.isfinite(track.joints[..., 0])
    placed = known.any(axis=1)
    steps = np.nan_to_num(median(np.diff(track.joints[placed], axis=0), axis=1))
    course = np.full((len(placed), 1, 3), np.nan)
    course[placed, 0] = np.cumulative_sum(steps, axis=0, include_initial=True)
    joints = _filled(track.frames, course) + _filled(track.frames, track.joints - course)
    shown = (track.ray_scores > 0) & known.any(axis=0)[:, None]
    offsets = np.where(shown[..., None], _offsets(track, origins, joints), np.nan)
    shifts = np.nan_to_num(median(offsets.reshape(len(joints), -1, 3), axis=1))
    return joints + (shifts * ~placed[:, None])[:, None]


def _error(track: Sightings, origins: np.ndarray, sure: np.ndarray) -> float:
    """A typical joint's error along an axis, as the disagreement of its views suggests it."""
    shown = track.ray_scores[sure] > 0
    off = np.linalg.norm(_offsets(track, origins, track.joints)[sure][shown], axis=-1)
    across = _information(track.rays[sure], shown.astype(float))
    dilution = np.trace(np.linalg.inv(across), axis1=1, axis2=2) / 3
    return float(median(off) * np.sqrt(median(dilution)))


def _robust(squares: np.ndarray) -> np.ndarray:
    return 1 / (1 + squares / _TAILS)


def _height_prior(measured: np.ndarray, lone: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each joint's (K,) usual height, and its (T, K) weight in the `lone` frames.

    One view leaves a body's distance open. Its size tells that, and so do its joints' heights.
    """
    heights, counts = median(measured[..., 2]), np.isfinite(measured[..., 2]).sum(axis=0)
    variances = np.nansum((measured[..., 2] - heights) ** 2, axis=0) / counts.clip(1)
    weights = (counts > 0) / (variances + _LEAST_HEIGHT_SPREAD**2)
    return np.nan_to_num(heights), lone[:, None] * weights


def _solved(
    track: Sightings, origins: np.ndarray, measured: np.ndarray, bones: Bones
) -> np.ndarray | None:
    """(T, K, 3) joints, or None if the track is too short to show its noise.

    Args:
        measured: Those of the track's joints that two views show.
    """
    known, sure = np.isfinite(track.joints[..., 0]), np.isfinite(measured[..., 0])
    error = _error(track, origins, sure)
    scales = noise_and_acceleration(track.frames, measured, most_noise=2 * error)
    if np.isnan(scales[0]):
        return None
    noise, acceleration = (np.maximum(each, _LEAST_NOISE) for each in scales)
    variances = np.trace(track.covariances, axis1=2, axis2=3) / 3
    scale = noise**2 / median(variances[sure])
    placing = np.eye(3) / _LOOSE**2 + np.zeros(track.covariances.shape)
    placing[known] += np.linalg.inv(scale * track.covariances[known])
    aiming = (track.ray_scores / noise) ** 2 / 2 * (~known & known.any(axis=0))[..., None]
    joints = start = _first_guess(track, origins)

    # A move that the views show beyond doubt is kept, however calm the rest of the track is.
    one_view = (aiming > 0).sum(axis=-1) == 1
    onto = (_offsets(track, origins, start) * (aiming > 0)[..., None]).sum(axis=2)
    shown = np.where(one_view[..., None], start + onto, track.joints)
    doubts = np.where(known, scale * variances, 1 / aiming.sum(axis=-1).clip(1e-9))
    sudden = evident_acceleration(track.frames, shown, np.sqrt(doubts) * max(1, error / noise))
    unbroken = (track.frames[2:] - track.frames[:-2] == 2)[:, None]
    calming = unbroken / np.maximum(_CALM * acceleration, sudden[1:-1]) ** 2

    heights, levelling = _height_prior(measured, ~known.any(axis=1))
    spreads = _SLACK * np.hypot(bones.spreads, _LEAST_BONE_SPREAD)
    for later in np.arange(_ROUNDS) > 0:
        offsets = _offsets(track, origins, joints)
        weights = aiming / (1 + later * np.square(offsets / TOLERANCE).sum(axis=-1))
        held = placing + _information(track.rays, weights)
        pull = np.einsum("tkab,tkb->tka", placing, start - joints)
        pull += np.einsum("tkv,tkva->tka", weights, offsets)
        drops = heights - joints[..., 2]
        lifting = levelling * _robust(levelling * drops**2)
        held[..., 2, 2] += lifting
        pull[..., 2] += lifting * drops
        bends = np.square(np.diff(joints, 2, axis=0)).mean(axis=-1)
        stiffness = calming * _robust(later * calming * bends)
        lengths = np.linalg.norm(np.subtract(*joints[:, bones.ends.T].swapaxes(0, 1)), axis=-1)
        holding = np.sqrt(_robust(((lengths - bones.lengths) / spreads) ** 2)) / spreads**2
        joints = joints + gauss_newton_step(joints, held, pull, stiffness, bones, holding)
    return joints


def fit_track(track: Sightings, origins: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """The (T, K, 3) joints and (T, K) scores of one body, in the light of all its frames.

    Each joint moves as far as its uncertainty allows, toward steady movement and steady bones.
    Movement is never compared across a frame that the track lacks.

    Args:
        origins: (V, 3) the cameras' positions.
        reach: A joint that only one view shows is given within so many frames of one in which it
            is placed.
    """
    known, views = np.isfinite(track.joints[..., 0]), (track.ray_scores > 0).sum(axis=-1)
    sure, size = known & (views > 1), float(median(body_sizes(track.joints)))
    if len(known) < 3 or not sure.any() or not size > 0:
        return track.joints, track.scores
    rays = track.rays.astype(float)
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True).clip(1e-9)  # to double precision
    scaled = track._replace(joints=track.joints.astype(float) / size, rays=rays)
    measured = np.where(sure[..., None], scaled.joints, np.nan)
    bones = Bones.of(measured)
    joints = _solved(scaled, origins.astype(float) / size, measured, bones)
    if joints is None:
        return track.joints, track.scores
    counts = np.cumulative_sum(known, axis=0, dtype=int, include_initial=True)
    first, last = (np.searchsorted(track.frames, track.frames + n) for n in (-reach, reach + 1))
    anchored = counts[last] > counts[first]
    aimed = anchored & (views > 0)
    alone = ~known.any(axis=1) & make_a_body(aimed.sum(axis=1), known.shape[1])
    aimed &= (known.any(axis=1) | alone)[:, None]
    links = np.zeros((known.shape[1],) * 2, int)
    links[*bones.ends.T] = 1
    hidden = anchored & alone[:, None] & (aimed @ (links + links.T) >= _HOLDING_BONES)
    scores = np.select(
        [known, aimed, hidden], [track.scores, _ONE_VIEW * track.ray_scores.max(axis=-1), _NO_VIEW]
    )
    return np.where(scores[..., None] > 0, joints * size, np.nan).astype(np.float32), scores
