"""Builds a rig camera by camera: two from their link, and each further one from the 3D bodies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import cv2
import numpy as np
import torch

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.geometry.clocks import Clock
from mmpose_sfda.io.sampling import evenly
from mmpose_sfda.multiview.bodies import find_bodies
from mmpose_sfda.multiview.calibration.adjustment import FOCAL, Adjusted, Prior, adjust
from mmpose_sfda.multiview.calibration.bundles import bundle_of
from mmpose_sfda.multiview.calibration.pairs import Link, find_links, matches, sizes_of
from mmpose_sfda.multiview.recorded import Recorded

ROUGH = 48  # moments that place a camera
_FEWEST_BODIES, _FEWEST_JOINTS = 8, 60
_BURST, _SPACING = 8, 6  # a long take is sampled in bursts of so many moments, so far apart
_FIRST_ZOOMS, _ZOOMS = (1.0, 0.5, 3.0), tuple(1.5**n for n in range(-2, 7))
_TOLERANCE, _FITTING = 0.1, 0.4  # of a body's size, and the share of keypoints within that
_MOST_POINTS, _MOST_PARTNERS = 600, 4


@dataclass
class Task:
    """What a calibration starts from.

    Attributes:
        prior: Every camera's lens, as far as it is known.
        bones: The pairs of keypoints that keep their distance.
        guesses: For each camera, the clocks that it may have, the likeliest first.
        fixed: The cameras that keep their first guess.
        reach: How many frames a guess may be wrong by.
    """

    recorded: Recorded
    prior: Prior
    bones: Sequence[tuple[int, int]]
    guesses: Sequence[Sequence[Clock]]
    fixed: Sequence[int]
    reach: int
    _links: dict[tuple[int, int], list[Link]] = field(default_factory=dict, init=False)

    def links(self, first: int, second: int) -> list[Link]:
        """How the `second` camera may relate to the `first`."""
        if (first, second) not in self._links:
            guess = replace(self.guesses[second][0].against(self.guesses[first][0]), drops=())
            reach = 0 if {first, second} <= {0, *self.fixed} else self.reach
            self._links[first, second] = find_links(self.recorded, (first, second), guess, reach)
        return self._links[first, second]

    def lenses(self, view: int, zooms: Sequence[float]) -> list[Camera]:
        """A camera with each of the focal lengths that are worth a try."""
        camera = self.prior.cameras.take(view)
        known = self.prior.spread[view, FOCAL] == 0
        return [camera._replace(focal=camera.focal * zoom) for zoom in ([1] if known else zooms)]


class Placed(NamedTuple):
    """Some of a rig's cameras, in a world and on a clock of their own."""

    cameras: Camera  # (V,)
    clocks: dict[int, Clock]  # in that order, by their index in the task


class Matched(NamedTuple):
    """N bodies, as the 2D poses that show them."""

    moments: np.ndarray  # (N,) rising
    poses: np.ndarray  # (N, V, K, 3) 0 in a view that has none


class Solved(NamedTuple):
    """Placed cameras after bundle adjustment, and what that was based on."""

    placed: Placed
    adjusted: Adjusted
    matched: Matched
    joints: np.ndarray  # (N, K, 3) of the matched bodies; NaN where unknown


def sampled(recorded: Recorded, clocks: dict[int, Clock], count: int) -> np.ndarray:
    """At most `count` moments in which two cameras see a body, spread over the take."""
    spans = [clock.moments(recorded.numbers[view][[0, -1]]) for view, clock in clocks.items()]
    first, last = np.sort(spans, axis=0)[[1, -2], [0, 1]]
    found = [
        clock.moments(
            recorded.busy(view, count, *Clock(clock.offset, clock.rate).frames([first, last]))
        )
        for view, clock in list(clocks.items())[:_MOST_PARTNERS]
    ]
    moments = evenly(np.unique(np.concatenate(found).round()), count)
    if len(moments) and np.ptp(moments) > _SPACING * count:  # a body is followed through a burst
        starts = evenly(moments, count // _BURST)
        moments = np.unique(starts[:, None] + _SPACING * np.arange(_BURST))
    return moments


def matched_by_geometry(task: Task, placed: Placed, count: int) -> Matched:
    """The bodies that the placed cameras agree on, in about `count` moments."""
    if not len(moments := sampled(task.recorded, placed.clocks, count)):
        return Matched(moments, np.zeros((0, len(placed.clocks), task.recorded.keypoints, 3)))
    poses = torch.from_numpy(task.recorded.together(placed.clocks, moments))
    bodies = find_bodies(placed.cameras, poses)
    return Matched(moments[bodies.frames.numpy()], bodies.poses.numpy())


def shares(task: Task, placed: Placed) -> np.ndarray:
    """(V,) the share of each camera's poses that belong to a body, of as many as another sees."""
    if not len(moments := sampled(task.recorded, placed.clocks, ROUGH)):
        return np.zeros(len(placed.clocks))
    seen = task.recorded.together(placed.clocks, moments).any(axis=(3, 4)).sum(axis=2)
    possible = np.minimum(seen, np.sort(seen, axis=1)[:, [-2]]).sum(axis=0)
    joined = matched_by_geometry(task, placed, ROUGH).poses.any(axis=(2, 3)).sum(axis=0)
    return (joined / possible.clip(1)).clip(max=1)


def solved(
    task: Task, placed: Placed, matched: Matched, spread: np.ndarray, steps: int
) -> Solved | None:
    """Adjust the placed cameras to some bodies. None if a camera has too few of them.

    Args:
        spread: That of the task's prior, or a stricter one.
    """
    if matched.poses.any(axis=(2, 3)).sum(axis=0).min() < _FEWEST_BODIES:
        return None
    bundle, joints = bundle_of(placed.cameras, *matched, task.bones)
    if (bundle.weights > 0).sum(axis=1).min() < _FEWEST_JOINTS:
        return None
    views = list(placed.clocks)
    adjusted = adjust(
        placed.cameras, bundle, Prior(task.prior.cameras.take(views), spread[views]), steps
    )
    joints[np.isfinite(joints).all(axis=-1)] = adjusted.joints
    return Solved(placed._replace(cameras=adjusted.cameras), adjusted, matched, joints)


def _on_plane(camera: Camera, pixels: np.ndarray) -> np.ndarray:
    """(N, 2) where the rays through some pixels meet the plane at depth 1."""
    rays = camera._replace(rotation=torch.eye(3)).rays(torch.from_numpy(pixels).float())
    return (rays[:, :2] / rays[:, 2:]).nan_to_num().double().numpy()


def _posed(camera: Camera, rotation: np.ndarray, translation: np.ndarray) -> Camera:
    turn, shift = (torch.from_numpy(each).float() for each in (rotation, translation.ravel()))
    return camera._replace(rotation=turn, translation=shift)


def seeds(task: Task, views: tuple[int, int], link: Link) -> Iterator[tuple[Placed, Matched]]:
    """Two cameras as their `link` places them, for each focal length that is worth a try."""
    clocks = dict(zip(views, (Clock(), link.clock)))
    if not len(moments := sampled(task.recorded, clocks, ROUGH)):
        return
    first, second = task.recorded.together(clocks, moments).swapaxes(0, 1)
    frames, own, other = matches(link, first, second)
    poses = np.stack([first[frames, own], second[frames, other]], axis=1)
    pixels = poses.swapaxes(0, 1)[:, (poses[..., 2] > 0).all(axis=1), :2]
    if pixels.shape[1] < _FEWEST_JOINTS:
        return
    pixels = pixels[:, evenly(np.arange(pixels.shape[1]), _MOST_POINTS)]
    for cameras in zip(*(task.lenses(view, _FIRST_ZOOMS) for view in views)):
        a, b = map(_on_plane, cameras, pixels, strict=True)
        tolerance = 0.02 * float(np.median(sizes_of(poses[:, 0]))) / float(cameras[0].focal[0])
        essential, fitting = cv2.findEssentialMat(
            a, b, np.eye(3), cv2.USAC_ACCURATE, 0.999, tolerance
        )
        if essential is not None:
            _, rotation, translation, *_ = cv2.recoverPose(
                essential[:3], a, b, np.eye(3), distanceThresh=1e3, mask=fitting
            )
            pair = (
                _posed(cameras[0], np.eye(3), np.zeros(3)),
                _posed(cameras[1], rotation, 4000 * translation),
            )
            yield Placed(Camera.stack(pair), clocks), Matched(moments[frames], poses)


def _resected(
    task: Task, view: int, joints: np.ndarray, poses: np.ndarray
) -> tuple[float, Camera | None]:
    """The camera that sees (N, K, 3) `joints` as those `poses`, and the share that it fits."""
    used = np.isfinite(joints).all(axis=-1) & (poses[..., 2] > 0)
    best: tuple[float, Camera | None] = (0.0, None)
    if used.sum() < _FEWEST_JOINTS or len(poses) < _FEWEST_BODIES:
        return best
    some = evenly(np.arange(used.sum()), _MOST_POINTS)
    points, pixels = joints[used][some].astype(float), poses[used][some, :2]
    tolerance = _TOLERANCE * float(np.median(sizes_of(poses)))
    for camera in task.lenses(view, _ZOOMS):
        found, turn, shift, _ = cv2.solvePnPRansac(
            points,
            _on_plane(camera, pixels),
            np.eye(3),
            None,
            reprojectionError=tolerance / float(camera.focal[0]),
            flags=cv2.SOLVEPNP_EPNP,
        )
        if found:
            camera = _posed(camera, cv2.Rodrigues(turn)[0], shift)
            off = np.linalg.norm(
                camera.project(torch.from_numpy(points).float())[0].numpy() - pixels, axis=1
            )
            best = max(
                best,
                (float(np.mean(1 / (1 + (off / tolerance) ** 4))), camera),
                key=lambda each: each[0],
            )
    return best


def joined(task: Task, rig: Solved, view: int) -> tuple[Placed, Matched] | None:
    """The rig with one more camera, if a link to one of its own leads to a place that fits."""
    moments, poses = rig.matched
    latest = list(enumerate(rig.placed.clocks.items()))[::-1]
    for index, (partner, own) in latest[: 2 * _MOST_PARTNERS]:
        options = []
        for link in task.links(partner, view):
            clock = Clock(
                link.clock.offset + link.clock.rate * own.offset, link.clock.rate * own.rate
            )
            seen = task.recorded.at(view, clock.frames(moments))
            bodies, _, slots = matches(link, poses[:, index, None], seen)
            added = np.zeros_like(poses[:, 0])
            added[bodies] = seen[bodies, slots]
            share, camera = _resected(task, view, rig.joints[bodies], added[bodies])
            if camera is not None and share > _FITTING:
                options.append((share * len(bodies) * link.support, camera, clock, added))
        if options:
            _, camera, clock, added = max(options, key=lambda each: each[0])
            cameras = Camera(*(torch.cat([a, b[None]]) for a, b in zip(rig.placed.cameras, camera)))
            placed = Placed(cameras, rig.placed.clocks | {view: clock})
            return placed, Matched(moments, np.concatenate([poses, added[:, None]], axis=1))
    return None
