"""From a recording's 2D poses to each body's track, in constant memory."""

from collections.abc import Callable, Iterable, Iterator
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.geometry.windows import windows
from mmpose_sfda.multiview.bodies import VIEWS_AT_ONCE, Placed, make_a_body
from mmpose_sfda.multiview.fitting import Sightings, fit_track
from mmpose_sfda.multiview.identities import Roster, extended, identified
from mmpose_sfda.multiview.lasting import lasting_bodies
from mmpose_sfda.multiview.tracklets import Blocks, Linked, link_poses
from mmpose_sfda.multiview.triangulation import PoseRays, triangulate

REMEMBERED_SECONDS = 2
_MOST_REACH = 120  # frames: it bounds the memory at high frame rates

Refiner = Callable[[Tensor, PoseRays, Placed], Placed]  # as `RayNet.refine`


class Followed(NamedTuple):
    """The bodies of one frame, in the order of their ids."""

    number: int
    ids: list[int]
    joints: np.ndarray  # (N, K, 3) NaN where not given
    scores: np.ndarray  # (N, K)
    poses: Tensor  # (V, P, K, 3) all the frame's 2D poses


def _sighted(
    cameras: Camera, frames: Iterable[tuple[Linked, Roster]], refine: Refiner | None
) -> Iterator[tuple[Linked, np.ndarray, Sightings]]:
    """Each frame that has a body, with the bodies' ids and what that frame alone shows of them."""
    origins, views = cameras.position, np.arange(len(cameras.size))
    peopled = (frame for frame in frames if frame[1])
    for some in batched(peopled, max(1, VIEWS_AT_ONCE // len(views)), strict=False):
        rows = [(m, body, roster[body]) for m, roster in some for body in sorted(roster)]
        poses = torch.stack([moment.poses[views, slots] for moment, _, slots in rows])
        poses *= torch.from_numpy(np.array([slots >= 0 for *_, slots in rows]))[..., None, None]
        seen = PoseRays.of_bodies(cameras, poses)
        placed = Placed.triangulated(seen, *triangulate(origins, seen))
        whole = make_a_body((placed.scores > 0).sum(dim=1), poses.shape[2])
        joints, scores, covariances, real = refine(origins, seen, placed) if refine else placed
        parts = (
            torch.tensor([moment.number for moment, *_ in rows]),
            joints.where((whole & real)[:, None, None], torch.nan),
            scores * (whole & real)[:, None],
            covariances,
            seen.rays.transpose(1, 2),
            seen.scores.transpose(1, 2),
        )
        ends = np.cumsum([len(roster) for _, roster in some])[:-1]
        for (moment, roster), *own in zip(some, *(np.split(p.numpy(), ends) for p in parts)):
            yield moment, np.array(sorted(roster)), Sightings(*own)


def _fitted(
    origins: np.ndarray, frames: Iterable[tuple[Linked, np.ndarray, Sightings]], reach: int
) -> Iterator[tuple[Linked, np.ndarray, Sightings]]:
    margin = max(reach, _MOST_REACH // 3)
    for some, own in windows(frames, margin, 5 * margin):
        moments, ids, sightings = zip(*some)
        every, owners = Sightings(*map(np.concatenate, zip(*sightings))), np.concatenate(ids)
        for rows in (np.flatnonzero(owners == body) for body in np.unique(owners)):
            track = Sightings(*(field[rows] for field in every))
            every.joints[rows], every.scores[rows] = fit_track(track, origins, reach)
        starts = np.cumsum([0, *map(len, ids)])
        for n in own:
            yield moments[n], ids[n], Sightings(*(f[starts[n] : starts[n + 1]] for f in every))


def follow(
    cameras: Camera,
    blocks: Blocks,
    fps: float,
    refine: Refiner | None = None,
    per_frame: bool = False,
) -> Iterator[Followed]:
    """The bodies of a recording, for each frame that has any. Ids count from 0.

    Args:
        blocks: Rising frame numbers with their (F, V, P, K, 3) 2D poses, a few at a time.
        fps: It sets for how many frames a lost body is remembered.
        refine: Places the joints of triangulated bodies anew.
        per_frame: Place each joint from its own frame alone. Time then only tells who is who.

    Example:
        >>> for frame in follow(rig.cameras, [(range(len(poses)), poses)], fps=25):
        ...     print(frame.number, frame.ids, frame.joints.shape)
        0 [0, 1] (2, 17, 3)
    """
    memory = max(1, round(REMEMBERED_SECONDS * fps))
    reach = min(memory, _MOST_REACH)
    rosters = identified(lasting_bodies(cameras, link_poses(cameras, blocks, fps)), memory)
    frames = _sighted(cameras, extended(rosters, reach), refine)
    if not per_frame:
        frames = _fitted(cameras.position.numpy(), frames, reach)
    for moment, ids, own in frames:
        if (given := (own.scores > 0).any(axis=1)).any():
            yield Followed(
                moment.number,
                ids[given].tolist(),
                own.joints[given],
                own.scores[given],
                moment.poses,
            )
