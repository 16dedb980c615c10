"""Measures how well each camera agrees with the others. It passes no judgement.

A residual is how far a keypoint lies from where the *other* cameras put it, divided by how well
they fix that place (a studentised residual). So it means the same with 2 cameras as with 20, and
is largest in the camera that is off. Lengths are shares of the body's size.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.geometry.tracking import body_sizes
from mmpose_sfda.multiview.bodies import Bodies, make_a_body
from mmpose_sfda.multiview.triangulation import PoseRays, misses
from mmpose_sfda.rig.diagnosis.sample import CONFIDENT, Sample
from mmpose_sfda.skeletons.names import mirror_order

LAGS = (-9, -3, -1, 1, 3, 9)  # frames by which each camera is tried out of step
_OUTLIER = 0.05  # a ray that misses its joint by this has a quarter of the say in other residuals
_NEAR = 0.3  # a pose this near to a body shows that body


class Evidence(NamedTuple):
    """What V cameras show of N bodies in F frames. NaN stands for what a camera does not show."""

    frames: Tensor  # (N,) each body's, by its place in the sample
    places: Tensor  # (N, V, K, 2) keypoints, as shares of the image's width and height
    residuals: Tensor  # (N, V, K, 2) to the right and down
    lagged: Tensor  # (N, V, L, K) the residuals' lengths, were that camera read `LAGS` later
    swapped: Tensor  # (N, V, K) and were its left and right swapped
    jitter: Tensor  # (N, V, K) how far keypoints lie from midway between the frames either side
    pixel: Tensor  # (N, V) a pixel's width at the body
    matched: Tensor  # (F, V) 1 if one of its poses is part of a body, and 0 if none is
    present: Tensor  # (F, V) 1 if it has a pose, and 0 if a body is where it saw one at other times


def _confident(poses: Tensor) -> Tensor:
    """(..., K, 2) the pixels of (..., K, 3) poses; NaN for an unsure keypoint."""
    return poses[..., :2].where(poses[..., 2:] >= CONFIDENT, torch.nan)


def _nearest(pixels: Tensor, candidates: Tensor, reach: Tensor) -> Tensor:
    """Of (N, P, K, 2) candidates, the nearest to each (N, K, 2) pose; NaN past (N,) `reach`."""
    apart = (candidates - pixels[:, None]).norm(dim=-1).nanmedian(dim=-1).values
    least, slot = apart.nan_to_num(torch.inf).min(dim=1)
    return candidates[range(len(slot)), slot].where((least < reach)[:, None, None], torch.nan)


def _with_strays(cameras: Camera, poses: Tensor, bodies: Bodies, reach: Tensor) -> Tensor:
    """(N, V, K, 2) each body's pixels. A view that it lacks gets a pose nearby that no body has.

    Association drops the poses that disagree most, and those are the evidence that matters.
    """
    free, pixels = _confident(poses), _confident(bodies.poses)
    body, view = (bodies.slots >= 0).nonzero().T
    free[bodies.frames[body], view, bodies.slots[body, view]] = torch.nan
    expected, shown = cameras.project(bodies.joints[:, None])
    expected = expected.where(shown[..., None], torch.nan)
    for index in range(pixels.shape[1]):
        lacking = bodies.slots[:, index] < 0
        pixels[lacking, index] = _nearest(
            expected[lacking, index], free[bodies.frames[lacking], index], reach[lacking, index]
        )
    return pixels


def _studentised(origins: Tensor, rays: Tensor, weights: Tensor, right: Tensor) -> tuple:
    """Each of (N, K, V, 3) rays against the point that the others give, by their `weights`.

    Args:
        origins: (N, 1, V, 3) the cameras, seen from the body's centre.
        right: (V, 3) each camera's x axis.

    Returns:
        (N, K, V, 2, 3) matrices that turn a miss in the world into a residual, and (N, K, V, 3)
        the points, seen from each camera.
    """
    identity = torch.eye(3, dtype=rays.dtype)
    across = weights[..., None, None] * (identity - rays[..., None] * rays[..., None, :])
    pull = across @ origins[..., None]
    # One other ray leaves the depth open. The small term then picks the body's centre.
    spread = torch.linalg.inv(across.sum(dim=2, keepdim=True) - across + 1e-4 * identity)
    points = (spread @ (pull.sum(dim=2, keepdim=True) - pull))[..., 0]
    down = F.normalize(torch.linalg.cross(rays, right.expand_as(rays)), dim=-1)
    axes = torch.stack([torch.linalg.cross(down, rays), down], dim=-2)
    variance = identity[:2, :2] + axes @ spread @ axes.mT
    values, vectors = torch.linalg.eigh(variance)
    return (vectors * values.rsqrt()[..., None, :]) @ vectors.mT @ axes, points - origins


def _coverage(sample: Sample, poses: Tensor, bodies: Bodies) -> tuple[Tensor, Tensor]:
    """`matched` and `present`. A frame counts for a camera only if it should show the body."""
    cameras, (count, views) = sample.cameras, poses.shape[:2]
    whole = make_a_body((poses[..., 2] >= CONFIDENT).sum(dim=-1), poses.shape[3])
    has, others = whole.any(dim=-1), ~torch.eye(views, dtype=torch.bool)
    joined = torch.zeros(count, views).index_add(0, bodies.frames, (bodies.slots >= 0).float()) > 0
    company = (has[:, None] & others).any(dim=-1)
    matched = joined.float().where(joined | (has & company), torch.nan)
    if not len(bodies.frames):
        return matched, has.float().where(has, torch.nan)
    # A pose that joined no body lies about as far away as its size in the image says.
    size = float(torch.from_numpy(body_sizes(bodies.joints.numpy())).median())
    seen = PoseRays.of(cameras, poses)
    sight = F.normalize(seen.rays.sum(dim=-2), dim=-1) * (size / seen.sizes)[..., None]
    centres = (cameras.position[:, None] + sight).where(whole[..., None], torch.nan)
    rows, view = (bodies.slots >= 0).nonzero().T
    middles = bodies.joints.nanmedian(dim=1).values
    centres[bodies.frames[rows], view, bodies.slots[rows, view]] = middles[rows]
    wanted = torch.zeros(count, views, dtype=torch.bool)
    for index in range(views):
        known = middles[bodies.slots[:, index] >= 0]
        if len(known):
            apart = torch.cdist(centres[:, others[index]].flatten(0, 2), known).amin(dim=1)
            wanted[:, index] = (apart < size / 2).view(count, -1).any(dim=1)
    # Without matches elsewhere, nothing says where a camera should have them.
    counts = joined | wanted | (matched.nanmean(dim=0) < 0.5)
    present = has.float().where(has | (wanted & sample.expected()), torch.nan)
    return matched.where(counts, torch.nan), present


def gather(sample: Sample, poses: Tensor, bodies: Bodies) -> Evidence:
    """The evidence in a sample's (F, V, P, K, 3) `poses`, and the `bodies` that they make."""
    cameras, frames = sample.cameras, bodies.frames
    centres = bodies.joints.nanmedian(dim=1).values
    sizes = torch.from_numpy(body_sizes(bodies.joints.numpy()))
    origins = cameras.position - centres[:, None]
    pixel = origins.norm(dim=-1) / cameras.focal.mean(dim=-1) / sizes[:, None]
    pixels = _with_strays(cameras, poses, bodies, _NEAR / pixel)

    exact = cameras.to(torch.float64)  # a long lens sees a body under a thousandth of a radian
    rays = exact.rays(pixels.double()).transpose(1, 2)
    found = rays.isfinite().all(dim=-1)
    rays = rays.where(found[..., None], exact.rotation[:, 2])
    off = misses(exact.position, rays, bodies.joints.double()) / sizes[:, None, None]
    weights = found / (1 + (off.nan_to_num(0) / _OUTLIER) ** 2) ** 2
    weights = weights / weights.amax(dim=-1, keepdim=True).clamp(min=1e-12)
    scaled = (origins / sizes[:, None, None]).double()[:, None]
    weigh, points = _studentised(scaled, rays, weights, exact.rotation[:, 0])
    checked = found & (weights.sum(dim=-1, keepdim=True) - weights > 0.05)
    depths = (points * rays).sum(dim=-1, keepdim=True).where(checked[..., None], torch.nan)

    def residuals(of: Tensor) -> Tensor:
        miss = exact.rays(of.double()).transpose(1, 2) * depths - points
        return (weigh * miss[..., None, :]).sum(dim=-1).transpose(1, 2).float()

    def followed(later: int) -> Tensor:
        moved = [
            _nearest(own, _confident(sample.camera_poses(view, later))[frames], _NEAR / width)
            for view, (own, width) in enumerate(zip(pixels.unbind(1), pixel.T))
        ]
        return torch.stack(moved, dim=1)

    around = {later: followed(later) for later in LAGS}
    return Evidence(
        frames,
        pixels / cameras.size[:, None],
        residuals(pixels),
        torch.stack([residuals(each).norm(dim=-1) for each in around.values()], dim=2),
        residuals(pixels[:, :, mirror_order(sample.keypoints)]).norm(dim=-1),
        (pixels - (around[-1] + around[1]) / 2).norm(dim=-1) * pixel[..., None],
        pixel,
        *_coverage(sample, poses, bodies),
    )
