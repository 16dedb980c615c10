"""From matched 2D poses to the joints and bones that bundle adjustment works on."""

from collections.abc import Sequence

import numpy as np
import torch

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.geometry.tracking import Tracker
from mmpose_sfda.multiview.calibration.adjustment import Bundle
from mmpose_sfda.multiview.triangulation import PoseRays, triangulate

_FEWEST_SIGHTINGS = 5  # of a bone on one track
_CLOSE = 15  # moments: over a longer gap, a body in the same place may be someone else


def tracks_of(moments: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """(N,) the track of each of (N, K, D) poses, which are in the order of their `moments`."""
    tracker, ids = Tracker(_CLOSE, 0.3), np.zeros(len(poses), int)
    for moment in np.unique(moments).tolist():
        ids[moments == moment] = tracker(moment, poses[moments == moment])
    return ids


def bundle_of(
    cameras: Camera, moments: np.ndarray, poses: np.ndarray, bones: Sequence[tuple[int, int]]
) -> tuple[Bundle, np.ndarray]:
    """The bundle of some bodies, and their (N, K, 3) joints, NaN where two views do not agree.

    Args:
        moments: (N,) each body's, rising.
        poses: (N, V, K, 3) its 2D poses; 0 in a view that has none.
        bones: The pairs of keypoints that keep their distance.
    """
    seen = PoseRays.of(cameras, torch.from_numpy(poses)[:, :, None])
    joints = triangulate(cameras.position, PoseRays(*(field[:, :, 0] for field in seen)))[0].numpy()
    body, keypoint = np.nonzero(np.isfinite(joints).all(axis=-1))
    index = np.full(joints.shape[:2], -1)
    index[body, keypoint] = np.arange(len(body))
    ends = index[:, np.array(bones, int).reshape(-1, 2)]
    alike = tracks_of(moments, joints)[:, None] * len(bones) + np.arange(len(bones))
    whole = (ends >= 0).all(axis=-1)
    ends, alike = ends[whole], alike[whole]
    often = np.bincount(alike)[alike] >= _FEWEST_SIGHTINGS
    found = poses[body, :, keypoint].swapaxes(0, 1).astype(float)
    bundle = Bundle(
        joints[body, keypoint],
        found[..., :2],
        found[..., 2].clip(max=1),
        moments[body],
        keypoint,
        ends[often],
        np.unique(alike[often], return_inverse=True)[1],
    )
    return bundle, joints
