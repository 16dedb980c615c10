"""From the 2D poses of some frames to the bodies in them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.geometry.tracking import body_sizes
from mmpose_sfda.multiview.association import associate
from mmpose_sfda.multiview.triangulation import PoseRays, information, misses, triangulate

# As shares of a body's size: how near a second body is the same one, and a pose is its own.
_SAME_PLACE, _ITS_OWN = 0.2, 0.1
FEWEST_JOINTS = 0.3  # that make a body, as a share of them all
_ALWAYS_ENOUGH = 8  # joints: hands and faces add many that distant cameras do not show
VIEWS_AT_ONCE = 256  # what callers hand over at once: frames times cameras


class Bodies(NamedTuple):
    """The bodies of some frames, in the frames' order."""

    frames: Tensor  # (N,)
    joints: Tensor  # (N, K, 3) NaN where unseen
    scores: Tensor  # (N, K)
    poses: Tensor  # (N, V, K, 3) the 2D poses that each is made of; 0 in a view that has none
    slots: Tensor  # (N, V) where those stand among their view's, or -1


class Placed(NamedTuple):
    """The joints of N bodies, each from one frame's views."""

    joints: Tensor  # (N, K, 3) NaN where not given
    scores: Tensor  # (N, K)
    covariances: Tensor  # (N, K, 3, 3) relative: about 1 along each axis for a sure joint
    real: Tensor  # (N,) false where the poses seem to be of no one body

    @classmethod
    def triangulated(cls, seen: PoseRays, joints: Tensor, scores: Tensor) -> Placed:
        """From the bodies' (N, V) poses, and what `triangulate` made of them."""
        weights = scores[..., None] ** 2 * (seen.scores.mT > 0)
        firmness = information(seen.rays.transpose(1, 2), weights).double() + 1e-4 * torch.eye(3)
        return cls(joints, scores, firmness.inverse(), torch.ones(len(joints), dtype=torch.bool))

    def reordered(self, order: Tensor) -> Placed:
        """With the joints at the places `order`."""
        joints, scores, covariances = (field[:, order] for field in self[:3])
        return Placed(joints, scores, covariances, self.real)


def make_a_body[A: (Tensor, np.ndarray)](joints: A, count: int | Tensor) -> A:
    """Whether so many `joints`, of a skeleton's `count`, are enough for a body."""
    return (joints >= FEWEST_JOINTS * count) | (joints >= _ALWAYS_ENOUGH)


def _own(values: Tensor, frames: Tensor, members: Tensor) -> Tensor:
    """(N, V, ...) each body's part of (F, V, P, ...) values; 0 in a view that has none."""
    own = values[frames[:, None], torch.arange(members.shape[1]), members]
    return own * (members >= 0).view(*members.shape, *[1] * (own.ndim - 2))


def _originals(frames: Tensor, members: Tensor, joints: Tensor, scores: Tensor) -> Tensor:
    """(N,) false for a body that repeats a surer one: on it, or near it from other cameras."""
    centres, sizes = joints.nanmedian(dim=1).values, torch.from_numpy(body_sizes(joints.numpy()))
    near = (centres[:, None] - centres).norm(dim=-1) < _SAME_PLACE * sizes
    seen = (members >= 0).float()
    rank = np.lexsort((scores.sum(dim=1).numpy(), seen.sum(dim=1).numpy())).argsort()
    weaker = torch.from_numpy(rank[:, None] < rank)
    first, second = (near & weaker & (frames[:, None] == frames)).nonzero().T
    apart = (joints[first] - joints[second]).norm(dim=-1).nanmedian(dim=1).values
    repeats = ((seen[first] * seen[second]).sum(dim=1) == 0) | (apart < _ITS_OWN * sizes[second])
    return ~torch.isin(torch.arange(len(frames)), first[repeats])


def _completed(
    origins: Tensor, seen: PoseRays, frames: Tensor, members: Tensor, joints: Tensor
) -> Tensor:
    """`members`, with each pose that belongs to no body given to the one that it shows."""
    free = (seen.scores > 0).any(dim=-1)
    body, view = (members >= 0).nonzero().T
    free[frames[body], view, members[body, view]] = False
    body, view, slot = (free[frames] & (members < 0)[..., None]).nonzero().T
    place = frames[body], view, slot
    off = misses(origins[view, None, None], seen.rays[place][:, :, None], joints[body])[..., 0]
    off = off.where(seen.scores[place] > 0, torch.nan).nanmedian(dim=1).values
    off = off / torch.from_numpy(body_sizes(joints.numpy()))[body]
    members = members.clone()
    for n in off.argsort()[: int((off < _ITS_OWN).sum())].tolist():
        pose = frames[body[n]], view[n], slot[n]
        if free[pose] and members[body[n], view[n]] < 0:
            members[body[n], view[n]], free[pose] = slot[n], False
    return members


def find_bodies(
    cameras: Camera, poses: Tensor, groups: Sequence[np.ndarray] | None = None
) -> Bodies:
    """The bodies that (F, V, P, K, 3) 2D poses show. A slot with no pose has scores of 0.

    Poor poses can split one body in two, or fail to join it. So the first bodies are only a
    guide to where the rest of their poses must lie.

    Args:
        groups: The first bodies of each frame, in place of those that `associate` finds.
    """
    seen, origins = PoseRays.of(cameras, poses), cameras.position

    def solved(frames: Tensor, members: Tensor) -> tuple[Tensor, Tensor]:
        return triangulate(origins, PoseRays(*(_own(f, frames, members) for f in seen)))

    def whole(frames: Tensor, members: Tensor, joints: Tensor, scores: Tensor) -> list[Tensor]:
        enough = make_a_body((scores > 0).sum(dim=1), scores.shape[1])
        return [each[enough] for each in (frames, members, joints, scores)]

    groups = associate(origins, seen) if groups is None else groups
    frames = torch.repeat_interleave(torch.tensor([len(each) for each in groups]))
    members = torch.from_numpy(np.concatenate(groups))
    first = whole(frames, members, *solved(frames, members))
    originals = _originals(*first)
    frames, members, joints, scores = (each[originals] for each in first)
    completed = _completed(origins, seen, frames, members, joints)
    grown = (completed != members).any(dim=1)
    joints[grown], scores[grown] = solved(frames[grown], completed[grown])
    frames, members, joints, scores = whole(frames, completed, joints, scores)
    return Bodies(frames, joints, scores, _own(poses, frames, members), members)
