"""A learnt triangulation: a network weighs each camera's ray to each joint, in several stages.

It needs no voxels. A heatmap drawn from a detection is a function of the distance from that
detection's ray, so each stage reads it in closed form, where it believes the joint to be.
Inside, lengths are in body sizes, round the body's centre. M counts each view twice: once for the
keypoint, and once for its twin on the other side, with which a detector may have swapped it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.multiview.bodies import Bodies, Placed, find_bodies, make_a_body
from mmpose_sfda.multiview.triangulation import (
    PoseRays,
    information,
    nearest_point,
    rough_centres,
    sight_lines,
)

_VIEWS = 8  # a body's surest
_WIDTHS = (0.01, 0.03, 0.1)  # of the heatmaps
_RIGHT = 0.05  # a joint's score is the chance that it lies this near the truth
_REAL, _INFERRED = 0.02, 0.3  # the score that a body needs, and a joint that no view shows
_SURE, _VARIANCE_SLOPE = 5, 0.85  # a sure joint's logit, and how the log variance falls with it


class _Evidence(NamedTuple):
    """The M rays that bear on each of the K joints of N bodies."""

    feet: Tensor  # (N, K, M, 3) a point on each
    rays: Tensor  # (N, K, M, 3)
    scores: Tensor  # (N, K, M)
    twin: Tensor  # (N, K, M) 1 or 0
    far: Tensor  # (N, K, M) the logarithm of the camera's distance

    def information(self, weights: Tensor) -> Tensor:
        """(N, K, 3, 3) how firmly the weights of `triangulate` hold each joint."""
        return information(F.pad(self.rays, (0, 0, 0, 1)), weights)

    def triangulate(self, weights: Tensor, guess: Tensor) -> Tensor:
        """The (N, K, 3) points nearest to the rays and to a `guess`, by weighted least squares.

        The (N, K, M + 1) `weights` are the rays', and then the guess's.
        """
        feet = torch.cat([self.feet, guess[:, :, None]], dim=2)
        return nearest_point(feet, F.pad(self.rays, (0, 0, 0, 1)), weights)


def _gain(logits: Tensor) -> Tensor:
    """A factor for a weight, bounded so that the triangulation stays well conditioned in fp32."""
    return (6 * (logits / 3).tanh()).exp()


def _shares(weights: Tensor, least_total: float) -> Tensor:
    """Weights scaled to a sum of 1. `F.normalize` takes nine times as long on a CPU."""
    return weights / weights.sum(dim=-1, keepdim=True).clamp(min=least_total)


class _Stage(nn.Module):
    """Weighs every ray in the light of the whole pose, and guesses where rays fall short."""

    def __init__(self, joints: int, channels: int, width: int) -> None:
        super().__init__()
        self.ray = nn.Linear(16, channels)
        self.joint = nn.Linear(channels + 8, 12)
        self.body = nn.Linear(joints * 18, width)
        self.prior = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width)
            )
            for _ in range(2)
        )
        self.context = nn.Linear(width, joints * channels)
        self.mix = nn.Linear(channels, channels)
        self.weight = nn.Linear(channels, 1)
        self.guess = nn.Linear(width, joints * 3)
        self.verdict = nn.Linear(channels, 6)
        for last in (self.weight, self.guess, self.verdict):  # untrained, it reweighs robustly
            nn.init.zeros_(last.weight)
            nn.init.zeros_(last.bias)

    def forward(
        self, seen: _Evidence, joints: Tensor, shares: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Refine (N, K, 3) `joints`, given the `shares` of the weights that placed them.

        Returns:
            The new joints, their weights, the body's feature vector for the next stage, and
            (N, K, 2) logits that each joint is right and that its body is real.
        """
        found = seen.scores[..., None] > 0
        offsets = seen.feet - joints[:, :, None]
        offsets = (offsets - (offsets * seen.rays).sum(dim=-1, keepdim=True) * seen.rays) * found
        miss = offsets.norm(dim=-1, keepdim=True)
        heat = found / (1 + (miss / miss.new_tensor(_WIDTHS)) ** 2)
        fit = heat[..., :2].sum(dim=1, keepdim=True) / found.sum(dim=1, keepdim=True).clamp(min=1)
        shares, guessed = shares[..., :-1], shares[..., -1:]
        plain = [
            2 * seen.scores,
            seen.twin,
            seen.far,
            2 * shares,
            (miss[..., 0] + 0.01).log() / 2 + 1.5,
        ]
        vectors = [
            offsets * (3 / (miss + 0.1)),
            seen.rays,
            2 * heat,
            2 * fit.expand(*heat.shape[:3], 2),
        ]
        rays = F.relu(self.ray(torch.cat([*vectors, torch.stack(plain, dim=-1)], dim=-1)))

        usual = seen.scores**2 * (1 - 0.97 * seen.twin)
        attention = 0.7 * shares + 0.3 * _shares(usual, 1e-6)
        pooled = (attention[..., None] * rays).sum(dim=2)
        # Along which directions the rays leave the joint open.
        open_ = ((shares[..., None] * seen.rays).mT @ seen.rays).flatten(-2)[
            ..., [0, 4, 8, 1, 2, 5]
        ]
        sureness = (seen.scores * (1 - seen.twin)).sum(dim=-1, keepdim=True).sqrt()
        facts = torch.cat([1 - guessed, sureness, 2 * open_], dim=-1)
        pose = 4 * (joints - joints.mean(dim=1, keepdim=True))
        own = self.joint(torch.cat([pooled, facts], dim=-1))
        state = state + self.body(torch.cat([own, pose, facts[..., :3]], dim=-1).flatten(1))
        for block in self.prior:
            state = state + block(state)

        context = self.context(state).view_as(pooled) + self.mix(pooled)
        trust, step, logits = self.verdict(F.silu(context)).split([1, 3, 2], dim=-1)
        gains = _gain(self.weight((rays + context[:, :, None]).relu_())[..., 0])
        weights = torch.cat([usual * heat[..., 2] * gains, 0.05 * _gain(trust)], dim=-1)
        guess = joints + 0.1 * (self.guess(state).view_as(joints) + step)
        return seen.triangulate(weights, guess), weights, state, logits


class RayNet(nn.Module):
    """Refines triangulated 3D poses from their 2D detections, and scores joints and bodies.

    It runs in fp32, being too small to gain from bf16.

    Args:
        mirror: Each joint's twin on the other side.
        size: A typical body's, in millimetres.
        channels: Of each ray and joint.
        width: Of the layers that see the whole pose.
    """

    mirror: Tensor
    taught: Tensor  # (K,) whether training had a label for each joint; checkpoints hold this name

    def __init__(
        self,
        mirror: Sequence[int],
        size: float = 1800,
        stages: int = 3,
        channels: int = 24,
        width: int = 256,
    ) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("mirror", torch.tensor(mirror), persistent=False)
        self.register_buffer("taught", torch.zeros(len(mirror), dtype=torch.bool))
        self.stages = nn.ModuleList(_Stage(len(mirror), channels, width) for _ in range(stages))

    def _evidence(self, origins: Tensor, rays: Tensor, scores: Tensor) -> tuple[_Evidence, Tensor]:
        """The rays of each body's surest views, and the bodies' (N, 1, 3) centres in mm."""
        views = scores.sum(dim=-1).topk(min(_VIEWS, origins.shape[1])).indices
        origins, rays, scores = (
            each[torch.arange(len(views), device=views.device)[:, None], views]
            for each in (origins, rays, scores * self.taught)
        )
        rays, scores = rays.transpose(1, 2), scores.transpose(1, 2)
        centres = rough_centres(origins[:, None], rays, scores)[:, None].nan_to_num(0, 0, 0)
        origins = ((origins - centres) / self.size).repeat(1, 2, 1)[:, None]
        paired = self.mirror != torch.arange(len(self.mirror), device=rays.device)
        twin = torch.cat([torch.zeros_like(scores), torch.ones_like(scores)], dim=2)
        rays = torch.cat([rays, rays[:, self.mirror]], dim=2)
        scores = torch.cat([scores, scores[:, self.mirror] * paired[:, None]], dim=2)
        feet = origins - (origins * rays).sum(dim=-1, keepdim=True) * rays
        far = origins.norm(dim=-1).clamp(min=0.1).log().expand_as(scores) - 1
        return _Evidence(feet, rays, scores, twin, far), centres

    def forward(self, origins: Tensor, rays: Tensor, scores: Tensor) -> tuple[Tensor, ...]:
        """Place the K joints of N bodies, each seen by V cameras.

        Args:
            origins: (N, V, 3) the cameras' positions, in millimetres.
            rays: (N, V, K, 3) unit vectors from each camera through each detected keypoint.
            scores: (N, V, K) the keypoints' confidences, and 0 where one was not detected.

        Returns:
            The (S, N, K, 3) joints after each stage, in millimetres; (N, K) logits that each final
            joint lies within 5% of a body's size of the truth; (N,) logits that each body is real.
        """
        return self._run(origins, rays, scores)[:3]

    def _run(
        self, origins: Tensor, rays: Tensor, scores: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, _Evidence, Tensor]:
        """What `forward` gives, and then the rays with their last weights."""
        evidence, centres = self._evidence(origins, rays, scores)
        weights = F.pad(evidence.scores**2 * (1 - evidence.twin), (0, 1), value=0.01)
        joints = evidence.triangulate(weights, torch.zeros_like(evidence.feet[:, :, 0]))
        state, found = joints.new_zeros(()), []
        for stage in self.stages:
            shares = _shares(weights.detach(), 1e-12)
            joints, weights, state, logits = stage(evidence, joints.detach(), shares, state)
            found.append(joints)
        stages = torch.stack(found) * self.size + centres
        return stages, logits[..., 0], logits[..., 1].mean(dim=1), evidence, weights

    def loss(self, cameras: Camera, detections: Tensor, poses: Tensor) -> dict[str, Tensor]:
        """The training losses, and the mean `error` in millimetres.

        Args:
            cameras: (B, V).
            detections: (B, V, P, K, 3) x, y and score. Slot p of every view belongs to pose p.
            poses: (B, P, K, 3) the truth, which is NaN for a false body.
        """
        rays, seen = (f.transpose(1, 2).flatten(0, 1) for f in sight_lines(cameras, detections))
        truth = poses.flatten(0, 1)
        known = truth.isfinite().all(dim=-1)
        self.taught |= known.any(dim=0)
        reached = (seen > 0).sum(dim=1) > 1
        proposed = make_a_body(reached.sum(dim=1), self.taught.sum())  # as by geometry
        origins = cameras.position.repeat_interleave(poses.shape[1], dim=0)
        joints, right, real = self(origins, rays, seen)
        errors = (((joints - truth.nan_to_num(0)) / self.size).square().sum(dim=-1) + 1e-6).sqrt()
        counts = (known & proposed[:, None]).float()
        counts = counts / counts.sum().clamp(min=1)
        later = 2.0 ** torch.arange(len(joints), device=joints.device)
        entropy = F.binary_cross_entropy_with_logits
        scores = entropy(right, (errors[-1] < _RIGHT).float(), counts, reduction="sum")
        return dict(
            loss_joints=10 * (errors.clamp(max=1) * counts).sum(dim=(1, 2)) @ later / later.sum(),
            loss_scores=0.1 * scores,
            loss_people=0.02 * entropy(real, known.any(dim=1).float(), proposed.float()),
            error=self.size * (errors[-1].detach().clamp(max=1) * counts).sum(),
        )

    @torch.no_grad()
    def refine(self, origins: Tensor, seen: PoseRays, rough: Placed) -> Placed:
        """Place N triangulated bodies anew, from their (N, V) poses in cameras at (V, 3) `origins`.

        A joint that had no label in training stays as it is in `rough`.
        """
        given = origins.expand(len(seen.rays), -1, -1), seen.rays, seen.scores
        stages, right, real, evidence, weights = self._run(
            *(g.to(self.mirror.device) for g in given)
        )
        joints, right, taught = stages[-1].cpu(), right.cpu(), self.taught.cpu()
        # The weights tell the directions in which a joint is uncertain, and its score by how much.
        firmness = evidence.information(_shares(weights, 1e-12)).cpu().double()
        shape = (firmness + 1e-4 * torch.eye(3)).inverse()
        variance = (_VARIANCE_SLOPE * (_SURE - right)).exp() / shape.diagonal(0, -2, -1).mean(-1)
        shown = (seen.scores > 0).any(dim=1) | (right.sigmoid() > _INFERRED)
        return Placed(
            joints.where(shown[..., None], torch.nan).where(taught[:, None], rough.joints),
            (right.sigmoid().clamp(min=1e-3) * shown).where(taught, rough.scores),
            (shape * variance[..., None, None]).where(taught[:, None, None], rough.covariances),
            real.sigmoid().cpu() > _REAL,
        )

    def find(self, cameras: Camera, poses: Tensor) -> Bodies:
        """The 3D bodies in (F, V, P, K, 3) 2D poses: those of `find_bodies`, refined."""
        cameras = cameras.to("cpu")
        bodies = find_bodies(cameras, poses.cpu())
        if not len(bodies.frames):
            return bodies
        seen = PoseRays.of_bodies(cameras, bodies.poses)
        rough = Placed.triangulated(seen, bodies.joints, bodies.scores)
        joints, scores, _, real = self.refine(cameras.position, seen, rough)
        return Bodies(*(f[real] for f in bodies._replace(joints=joints, scores=scores)))
