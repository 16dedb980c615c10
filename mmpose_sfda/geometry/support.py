"""How well the cameras' 2D poses bear out each joint of a 3D pose."""

import numpy as np
import torch

from mmpose_sfda.geometry.cameras import Rig

_AGREES = 0.1  # how near a keypoint must lie, as a share of the body's extent in the image


def joint_support(rig: Rig, poses: np.ndarray, joints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each joint's (N, K) mean reprojection error in pixels, and how many views agree with it.

    In each view, a body takes the 2D pose that agrees with most of its joints. A joint that no
    view agrees with has an error of NaN.

    Args:
        poses: One frame's (V, P, K, 3) x, y and score, or (N, V, P, K, 3) those of each body's
            frame. A slot with no pose has scores of 0.
        joints: (N, K, 3) bodies, with NaN for a joint that is not known.
    """
    pixels, shown = (each.numpy() for each in rig.project(torch.from_numpy(joints).float()))
    pixels = np.where(shown[..., None], pixels, np.nan)
    x, y = np.ascontiguousarray(np.moveaxis(pixels, -1, 0))[:, :, :, None]
    sides = (np.fmax.reduce(each, axis=-1) - np.fmin.reduce(each, axis=-1) for each in (x, y))
    reach = _AGREES * np.hypot(*sides)[..., None]
    off = np.sqrt((x - poses[..., 0]) ** 2 + (y - poses[..., 1]) ** 2)  # (N, V, P, K)
    agrees = (off < reach) & (poses[..., 2] > 0)
    best = np.where(agrees, reach - off, 0).sum(axis=-1).argmax(axis=-1)[..., None, None]
    off, agrees = (np.take_along_axis(each, best, axis=2)[:, :, 0] for each in (off, agrees))
    views = agrees.sum(axis=1)
    return off.sum(axis=1, where=agrees) / np.where(views, views, np.nan), views
