"""Corrects 2D poses by triangulating them and projecting the result back into each camera."""

import numpy as np
import torch
from torch import Tensor

from mmpose_sfda.geometry.cameras import MOST_POSES, Rig
from mmpose_sfda.geometry.views import Keypoints
from mmpose_sfda.multiview.bodies import VIEWS_AT_ONCE, find_bodies


def reprojected(
    rig: Rig, views: np.ndarray, moments: np.ndarray, found: Keypoints
) -> tuple[Keypoints, Tensor]:
    """Replace 2D poses by the projections of the 3D bodies that they belong to.

    Args:
        views: (N,) the index of each pose's camera, or -1 for none.
        moments: (N,) each pose's frame, on the clock that the cameras share.
        found: The N poses.

    Returns:
        The new poses, and (N,) whether each belongs to a body. One that does not is unchanged.
    """
    rows = np.flatnonzero(views >= 0)
    rows = rows[np.lexsort((views[rows], moments[rows]))]
    frames = np.unique(moments[rows], return_inverse=True)[1]
    places = frames * len(rig) + views[rows]
    slots = np.arange(len(rows)) - np.searchsorted(places, places)
    step = max(1, VIEWS_AT_ONCE // len(rig))
    xy, score, valid = (part.clone() for part in found)
    joined = torch.zeros(len(views), dtype=torch.bool)
    poses = torch.cat([found.xy, (found.score * found.valid)[..., None]], dim=-1)
    for start in range(0, frames.max(initial=-1) + 1, step):
        some = (frames // step == start // step) & (slots < MOST_POSES)
        table = torch.full((step, len(rig), slots[some].max() + 1), -1)
        table[frames[some] - start, views[rows[some]], slots[some]] = torch.from_numpy(rows[some])
        bodies = find_bodies(rig.cameras, poses[table] * (table >= 0)[..., None, None])
        body, view = (bodies.slots >= 0).nonzero().T
        own = table[bodies.frames[body], view, bodies.slots[body, view]]
        pixels, shown = (each[body, view] for each in rig.project(bodies.joints))
        xy[own] = pixels.where(shown[..., None], xy[own])
        score[own] = bodies.scores[body] * shown
        valid[own], joined[own] = shown, True
    return Keypoints(xy, score, valid), joined
