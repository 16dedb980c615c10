"""Bundle adjustment: moves cameras and joints until the joints project onto the 2D keypoints.

It is Levenberg and Marquardt's method with the joints eliminated by the Schur complement, which
leaves 11 unknowns a camera and also gives their covariance. Bones that keep their length are a
second kind of evidence, without which two or three views say little of their lenses.
"""

from typing import Literal, NamedTuple

import numpy as np
import scipy.linalg
import torch
from scipy import sparse
from scipy.spatial.transform import Rotation

from mmpose_sfda.geometry.cameras import Camera

# A camera's unknowns. Its position is in units of the scene's size, the focal length is a
# logarithm, and the principal point is a share of the image's longer side.
TURN, PLACE, FOCAL, PRINCIPAL, K1, K2 = slice(3), slice(3, 6), 6, slice(7, 9), 9, 10
UNKNOWNS = 11
_STEP, _SETTLED = 1e-6, 0.03  # for derivatives, and the gain in chi-square that ends the search
_OUTLYING = 2.0  # times the median error, from which an error counts less
_STRETCHES = 8
# A 2D model's bias from each side leaves no trace in the residuals, as the cameras move to fit it.
# On real rigs, that made the errors about so many times what the residuals suggest.
_HIDDEN = 3.0
_ANYWHERE = 1.0  # the standard deviation of a free pose's unknowns
_USUAL_FOCAL = 0.9  # times the image's longer side
# The standard deviations of a lens's unknowns. A given lens may still have been zoomed.
_TRUSTED = [0.005] * 6 + [0.01, 0, 0, 0.02, 0]  # those of a camera that seems sound
_LENSES = dict(unknown=[0.7, 0.01, 0.01, 0.2, 0.1], likely=[0.1, 0, 0, 0.1, 0], known=[0.0] * 5)


class Bundle(NamedTuple):
    """N joints, as V cameras saw them, and the B bones between them."""

    joints: np.ndarray  # (N, 3)
    pixels: np.ndarray  # (V, N, 2)
    weights: np.ndarray  # (V, N) 0 where a camera has no keypoint
    moments: np.ndarray  # (N,)
    keypoints: np.ndarray  # (N,) the index of each joint in its skeleton
    bones: np.ndarray  # (B, 2) joints
    alike: np.ndarray  # (B,) bones with one number here have one length


class Prior(NamedTuple):
    """What is known of the cameras before the bodies are seen."""

    cameras: Camera
    spread: np.ndarray  # (V, 11) the standard deviation of each unknown; 0 holds it still

    @classmethod
    def of(cls, cameras: Camera, lenses: Literal["unknown", "likely", "known"]) -> Prior:
        """For cameras that may stand anywhere, and whose `lenses` are so well known."""
        if lenses == "unknown":
            cameras = cameras._replace(
                focal=_USUAL_FOCAL * cameras.size.amax(dim=1, keepdim=True).repeat(1, 2),
                principal=(cameras.size - 1) / 2,
            )
        return cls(cameras, np.tile([_ANYWHERE] * 6 + _LENSES[lenses], (len(cameras.size), 1)))

    def anchored(self, views: list[int]) -> Prior:
        """With those cameras trusted to be as they are, until the bodies clearly say otherwise."""
        spread = self.spread.copy()
        spread[views] = np.minimum(spread[views], _TRUSTED)
        return self._replace(spread=spread)


class Adjusted(NamedTuple):
    """The result of `adjust`."""

    cameras: Camera
    joints: np.ndarray  # (N, 3)
    errors: np.ndarray  # (V, N) in pixels; NaN where a camera has no keypoint
    size: float  # of the scene: how far the cameras are from the bodies
    covariance: np.ndarray  # (V, 11, V, 11) of the unknowns


def moved(cameras: Camera, steps: np.ndarray, size: float) -> Camera:
    """The cameras after (V, 11) `steps` in their unknowns, in a scene of that `size`."""
    step = torch.from_numpy(steps)
    turns = torch.from_numpy(Rotation.from_rotvec(steps[:, TURN]).as_matrix())
    rotation, position = cameras.rotation @ turns, cameras.position + size * step[:, PLACE]
    return cameras._replace(
        rotation=rotation,
        translation=-(rotation @ position[..., None])[..., 0],
        focal=cameras.focal * step[:, [FOCAL]].exp(),
        principal=cameras.principal + step[:, PRINCIPAL] * cameras.size.amax(dim=1, keepdim=True),
        distortion=cameras.distortion + torch.nn.functional.pad(step[:, K1:], (0, 6)),
    )


def steps_from(prior: Prior, cameras: Camera, size: float) -> np.ndarray:
    """(V, 11) the steps that lead from the prior's cameras to `cameras`; 0 for a free pose."""
    start = prior.cameras
    steps, zoom = np.zeros(prior.spread.shape), (cameras.focal / start.focal).log()
    steps[:, TURN] = Rotation.from_matrix(
        start.rotation.mT.double() @ cameras.rotation.double()
    ).as_rotvec()
    steps[:, PLACE] = (cameras.position - start.position) / size
    steps[prior.spread[:, 0] == _ANYWHERE, :FOCAL] = 0
    steps[:, FOCAL] = zoom.mean(dim=1)
    steps[:, PRINCIPAL] = (cameras.principal - start.principal) / start.size.amax(1, keepdim=True)
    steps[:, K1:] = (cameras.distortion.double() - start.distortion)[:, :2]
    return steps


def _projected(cameras: Camera, joints: np.ndarray) -> np.ndarray:
    return cameras.project(torch.from_numpy(joints))[0].numpy()


def _sums(groups: np.ndarray, weights: np.ndarray, count: int) -> sparse.csr_array:
    """(count, N) the matrix that gives each group's weighted sum."""
    return sparse.csr_array((weights, (groups, np.arange(len(groups)))), (count, len(groups)))


def _means(groups: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    """(G, N) the matrix that gives each group's weighted mean."""
    return _sums(groups, weights / np.bincount(groups, weights)[groups], groups.max() + 1)


class _Problem:
    """The robust cost of a bundle under some cameras, and its derivatives."""

    def __init__(self, cameras: Camera, bundle: Bundle) -> None:
        self.bundle, self.seen = bundle, bundle.weights > 0
        apart = cameras.position.numpy() - np.median(bundle.joints, axis=0)
        self.size = float(np.median(np.linalg.norm(apart, axis=1)))

    def misses(self, cameras: Camera, joints: np.ndarray) -> np.ndarray:
        return (_projected(cameras, joints) - self.bundle.pixels) * self.seen[..., None]

    def _stretch(self, joints: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(B,) the logarithm of each bone's length over its usual one."""
        lengths = np.log(
            np.linalg.norm(np.diff(joints[self.bundle.bones], axis=1)[:, 0], axis=1) + 1e-9
        )
        alike = self.bundle.alike
        return lengths - (_means(alike, weights) @ lengths)[alike] if len(alike) else lengths

    def _errors(self, cameras: Camera, joints: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.misses(cameras, joints), axis=-1) * self.bundle.weights

    def weigh(self, cameras: Camera, joints: np.ndarray) -> None:
        """Measure the usual errors, and set the weights that minimise Cauchy's loss."""
        errors = self._errors(cameras, joints)
        self.usual = float(np.median(errors[self.seen])) + 1e-3
        self.weights = self.bundle.weights**2 / (self.usual**2 + (errors / _OUTLYING) ** 2)
        kinds = self.bundle.keypoints[self.bundle.bones] @ [1 << 16, 1]
        self.stiffness, self.slack = np.ones(len(kinds)), np.ones(len(kinds))
        for _ in range(2):
            stretch = np.abs(self._stretch(joints, self.stiffness))
            for kind in np.unique(kinds):
                self.slack[kinds == kind] = 1.5 * np.median(stretch[kinds == kind]) + 1e-3
            self.stiffness = 1 / (self.slack**2 + (stretch / _OUTLYING) ** 2)

    def cost(self, cameras: Camera, joints: np.ndarray) -> float:
        pixels = self._errors(cameras, joints).ravel() / self.usual
        bones = self._stretch(joints, self.stiffness) / self.slack
        return _OUTLYING**2 * np.log1p((np.r_[pixels, bones] / _OUTLYING) ** 2).sum()

    def _by_joint(self, cameras: Camera, joints: np.ndarray) -> tuple[np.ndarray, ...]:
        """The weighted (N, 2V) misses, their (N, 2V, 3) slopes, and (N, 3, 3) inverse Hessians."""
        root, pixels = np.sqrt(self.weights)[..., None], _projected(cameras, joints)
        steps = np.eye(3) * _STEP * self.size
        slopes = np.stack([(_projected(cameras, joints + s) - pixels) * root for s in steps], -1)
        slopes = slopes.swapaxes(0, 1).reshape(len(joints), -1, 3) / (_STEP * self.size)
        misses = ((pixels - self.bundle.pixels) * root).swapaxes(0, 1).reshape(len(joints), -1)
        hessians = slopes.mT @ slopes
        floor = 1e-6 * np.trace(hessians, axis1=1, axis2=2) + 1e-20
        return misses, slopes, np.linalg.inv(hessians + floor[:, None, None] * np.eye(3))

    def settled(self, cameras: Camera, joints: np.ndarray) -> np.ndarray:
        """The joints after one Gauss-Newton step toward their keypoints."""
        misses, slopes, inverses = self._by_joint(cameras, joints)
        steps = (inverses @ (slopes.mT @ misses[..., None]))[..., 0]
        return joints - steps.clip(-0.2 * self.size, 0.2 * self.size)

    def linearised(self, cameras: Camera, joints: np.ndarray) -> tuple[np.ndarray, ...]:
        """The cameras' Hessian, each joint's (N, 11V) gradient, and how it follows (N, 3, 11V)."""
        views, count = self.seen.shape
        misses, slopes, inverses = self._by_joint(cameras, joints)
        root, pixels = np.sqrt(self.weights)[..., None], _projected(cameras, joints)
        steps = np.eye(UNKNOWNS)[:, None].repeat(views, axis=1) * _STEP
        changes = [_projected(moved(cameras, step, self.size), joints) - pixels for step in steps]
        own = np.stack(changes, axis=-1) * (root / _STEP)[..., None]  # (V, N, 2, 11)
        by_view = own.reshape(views, -1, UNKNOWNS)
        own = own.swapaxes(0, 1)
        coupling = (
            (slopes.reshape(count, views, 2, 3).mT @ own).swapaxes(1, 2).reshape(count, 3, -1)
        )
        follow = -inverses @ coupling
        hessian = scipy.linalg.block_diag(*(by_view.mT @ by_view))
        hessian += coupling.reshape(3 * count, -1).T @ follow.reshape(3 * count, -1)
        gradients = (misses.reshape(count, views, 1, 2) @ own).reshape(count, -1)
        gradients += ((misses[:, None] @ slopes) @ follow)[:, 0]
        if len(self.stiffness):
            first, second = self.bundle.bones.T
            bones = joints[second] - joints[first]
            along = (bones / (bones**2).sum(axis=1, keepdims=True).clip(1e-18))[:, None]
            rows = (along @ follow[second] - along @ follow[first])[:, 0]
            rows -= (_means(self.bundle.alike, self.stiffness) @ rows)[self.bundle.alike]
            hessian += rows.T @ (rows * self.stiffness[:, None])
            pulls = self.stiffness * self._stretch(joints, self.stiffness)
            gradients += _sums(first, pulls, count) @ rows
        return hessian, gradients, follow

    def redundancy(self, hessian: np.ndarray, gradients: np.ndarray) -> float:
        """How many keypoints are worth one independent measurement.

        A 2D model repeats its errors from frame to frame, and for each kind of keypoint. So the
        gradient varies more between stretches of time, or between keypoints, than noise explains.
        """
        values, vectors = scipy.linalg.eigh(hessian)
        used = values > 1e-9 * values[-1]
        whitened = gradients @ (vectors[:, used] / np.sqrt(values[used]))
        order = self.bundle.moments.argsort(kind="stable").argsort()
        found = [1.0]
        for groups in (order * _STRETCHES // len(order), self.bundle.keypoints):
            groups = np.unique(groups, return_inverse=True)[1]
            sums = _sums(groups, np.ones(len(groups)), groups.max() + 1) @ whitened
            found.append(float(np.mean(sums.var(axis=0)) * len(sums) ** 2 / max(1, len(sums) - 1)))
        return max(found) * _HIDDEN**2


def adjust(cameras: Camera, bundle: Bundle, prior: Prior, steps: int = 12) -> Adjusted:
    """The cameras and joints that best explain the keypoints, the bones and the `prior`.

    Errors count less the farther they lie beyond the median. The world may drift a little, since
    nothing in the images fixes its place or scale.
    """
    cameras, joints = cameras.to(torch.float64), bundle.joints.astype(float)
    exact = Rotation.from_matrix(cameras.rotation.numpy()).as_matrix()  # or differences are noise
    cameras = cameras._replace(rotation=torch.from_numpy(exact))
    problem, free = _Problem(cameras, bundle), prior.spread.ravel() > 0
    firmness = np.where(prior.spread > 0, prior.spread, np.inf) ** -2.0
    trusted = prior.spread[:, :1] < _ANYWHERE
    damping, block = 1e-5, np.ix_(free, free)
    for _ in range(steps):
        problem.weigh(cameras, joints)
        joints = problem.settled(cameras, joints)
        hessian, gradients, follow = problem.linearised(cameras, joints)
        worth = 1 / problem.redundancy(hessian[block], gradients[:, free])
        off = steps_from(prior, cameras, problem.size)
        # A trusted camera is either right or was moved, so its hold slackens as it is pulled away.
        strain = trusted * (firmness * off**2).sum(axis=1, keepdims=True) / 4
        precision, off = (firmness / (1 + strain)).ravel(), off.ravel()
        system = (worth * hessian + np.diag(precision))[block]
        gradient = (worth * gradients.sum(axis=0) + precision * off)[free]
        before, step = (
            worth * problem.cost(cameras, joints) + precision @ off**2,
            np.zeros(len(free)),
        )
        after = before
        for _ in range(6):
            damped = system + damping * np.diag(system.diagonal())
            step[free] = -np.linalg.solve(damped, gradient)
            step /= max(1, 2 * np.abs(step).max())
            tried = moved(cameras, step.reshape(-1, UNKNOWNS), problem.size)
            placed = problem.settled(tried, joints + follow @ step)
            off = steps_from(prior, tried, problem.size).ravel()
            if (after := worth * problem.cost(tried, placed) + precision @ off**2) < before:
                cameras, joints, damping = tried, placed, damping / 10
                break
            damping *= 10
        if not after < before - _SETTLED:
            break
    covariance = np.zeros_like(hessian)
    covariance[block] = np.linalg.inv(system)
    errors = np.linalg.norm(problem.misses(cameras, joints), axis=-1)
    errors[~problem.seen] = np.nan
    return Adjusted(
        cameras.to(torch.float32),
        joints,
        errors,
        problem.size,
        covariance.reshape(*prior.spread.shape, -1, UNKNOWNS),
    )
