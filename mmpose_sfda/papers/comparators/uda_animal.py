"""UDA-Animal: coarse-to-fine updating of pseudo labels (Li and Lee, CVPR 2021)."""

import copy
import math
from typing import NamedTuple

import torch
from mmpose.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader

from mmpose_sfda.adaptation.losses.base import Step, run_progress
from mmpose_sfda.adaptation.wrapper import EstimatorWrapper
from mmpose_sfda.geometry.views import Keypoints, View
from mmpose_sfda.papers.comparators.base import Comparator, Features, aligned_heatmaps, features_of
from mmpose_sfda.papers.comparators.cc_ssl import ConfidentRounds
from mmpose_sfda.papers.voxelpose_da.discriminator import domain_cross_entropy, scale_gradient
from mmpose_sfda.papers.voxelpose_da.domain_loss import dann_ramp

_EPOCHS = 80  # the authors' schedule, which a run of any length is mapped to


class Schedule(NamedTuple):
    """What changes over a run."""

    joints: int  # how many of an image's keypoints count: those of lowest loss
    labels: float  # the weight of the first pseudo labels
    consistency: float  # the weight of the refined output and of the teacher, which update them

    @classmethod
    def at(cls, progress: float, keypoints: int) -> Schedule:
        """The authors' for 18 keypoints. For others, the counts are the same shares."""
        epoch = int(_EPOCHS * progress)
        return cls(
            math.ceil(keypoints * max(9, 18 - max(0, epoch - 2)) / 18),
            max(8, 7.5 * (1 + math.cos(math.pi * min(1, epoch / 15)))),
            90 * math.exp(-5 * max(0, 1 - epoch / 10) ** 2),
        )


def lowest(errors: Tensor, valid: Tensor, count: int) -> Tensor:
    """The mean of each image's `count` lowest valid (B, K) errors. A missing one counts as 0."""
    chosen = errors.detach().where(valid, torch.inf).topk(count, dim=1, largest=False).indices
    return (errors * valid).gather(1, chosen).mean()


class Examples(NamedTuple):
    """B images with the heatmaps that they should give."""

    images: Tensor
    heatmaps: Tensor
    valid: Tensor  # (B, K)

    def mixed(self, other: Examples, ratio: Tensor) -> Examples:
        """Mixup, with a (B, 1, 1, 1) `ratio` of these. A keypoint counts if either has it."""
        images, heatmaps = (torch.lerp(b, a, ratio) for a, b in zip(self[:2], other[:2]))
        return Examples(images, heatmaps, self.valid | other.valid)


def _block(inputs: int, width: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, width, kernel, padding="same"), nn.GroupNorm(8, width), nn.ReLU()
    )


class Refinement(nn.Module):
    """Corrects the coarse heatmaps twice, from deep and fine features. It starts at no change."""

    def __init__(self, deep: int, fine: int, keypoints: int, width: int) -> None:
        super().__init__()
        self.deep = nn.Sequential(_block(deep, width, 1), _block(width, width, 3))
        self.fine = _block(fine, width, 1)
        self.outputs = nn.ModuleList()
        for _ in range(2):
            last = nn.Conv2d(width, keypoints, 3, padding=1)
            for parameter in last.parameters():
                nn.init.zeros_(parameter)
            self.outputs.append(nn.Sequential(_block(2 * width, width, 1), last))

    def forward(self, seen: Features) -> tuple[Tensor, Tensor, Tensor]:
        """The two refined heatmaps, and the features that they were read from."""
        deep = F.interpolate(self.deep(seen.backbone), seen.head.shape[2:], mode="bilinear")
        both = torch.cat([deep, self.fine(seen.head)], dim=1)
        first, second = (seen.heatmaps + output(both) for output in self.outputs)
        return first, second, both


@MODELS.register_module()
class UDAAnimalLoss(Comparator):
    """Pseudo labels give way to a refinement block's output, and that to a teacher's.

    The block and the domain classifier serve the training alone. The result is the teacher's
    coarse output, which is a plain estimator.

    Args:
        share: Of the keypoints, the most confident ones that get a pseudo label.
        video: Whether the target's images are numbered frames; see `OpticalFlow`.
        width: The channels of the block and of the classifier, a multiple of 8.
        domain_weight: Of the classifier's cross-entropy.
        alpha: Mixup draws its ratios from Beta(alpha, alpha).
    """

    def __init__(
        self,
        weight: float = 1.0,
        share: float = 0.4,
        video: bool = False,
        width: int = 128,
        domain_weight: float = 5e-4,
        alpha: float = 0.8,
    ) -> None:
        super().__init__(weight)
        self._rounds = ConfidentRounds([share], video)
        self.width, self.domain_weight, self.alpha = width, domain_weight, alpha

    def attach(self, model: EstimatorWrapper) -> None:
        super().attach(model)
        deep, fine, keypoints = self.channels(model)
        self.refinement = Refinement(deep, fine, keypoints, self.width)
        self.teacher_refinement = copy.deepcopy(self.refinement).requires_grad_(False)
        self.classifier = nn.Sequential()
        for inputs in (2 * self.width, self.width, self.width):
            self.classifier.extend([nn.Conv2d(inputs, self.width, 3, 2, 1), nn.LeakyReLU(0.1)])
        self.classifier.append(nn.Conv2d(self.width, 1, 1))

    def averaged(self) -> list[tuple[Tensor, Tensor]]:
        return list(zip(self.teacher_refinement.parameters(), self.refinement.parameters()))

    def rounds(self, loader: DataLoader) -> ConfidentRounds:
        return self._rounds

    def mixup(self, source: Examples, target: Examples) -> tuple[Examples, Examples]:
        """Half of the time across the domains, each keeping the larger part. Else in the target."""
        draw = torch.distributions.Beta(self.alpha, self.alpha)
        ratio = draw.sample((len(target.images), 1, 1, 1)).to(target.images.device)
        if torch.rand(()) < 0.5:
            ratio = ratio.maximum(1 - ratio)
            return source.mixed(target, ratio), target.mixed(source, ratio)
        order = torch.randperm(len(ratio), device=ratio.device)
        return source, target.mixed(Examples(*(part[order] for part in target)), ratio)

    def forward(self, step: Step) -> dict[str, Tensor]:
        labelled = step.model.augment(step.target["view"], step.target["keypoints"])
        source, target = self.mixup(
            self._examples(*self.source_batch(step)), self._examples(*labelled)
        )
        now = Schedule.at(run_progress(), target.valid.shape[1])
        on_source, source_logits = self._supervised(step, source, source.valid.shape[1])
        on_target, target_logits = self._supervised(step, target, now.joints)

        seen = features_of(step.model, step.student_network, step.student_view.images)
        first, second, _ = self.refinement(seen)
        with torch.no_grad():
            view = step.teacher_input
            taught = self.teacher_refinement(
                features_of(step.model, step.teacher_network, view.images)
            )[0]
            taught = aligned_heatmaps(taught, view, step.student_view, self.adapter)
        distilled = self._error(seen.heatmaps, first.detach())
        every = torch.ones_like(target.valid)
        return dict(
            source=on_source,
            target=now.labels * on_target,
            distillation=now.consistency * lowest(distilled, every, now.joints),
            teacher=now.consistency * self._error(second, taught).mean(),
            outputs=0.01 * self._error(first, second).mean(),
            domain=self.domain_weight * domain_cross_entropy(source_logits, target_logits)[0],
        )

    def _examples(self, view: View, labels: Keypoints) -> Examples:
        heatmaps = self.adapter.encode(labels.xy) * labels.valid[..., None, None]
        return Examples(view.images, heatmaps, labels.valid)

    def _error(self, heatmaps: Tensor, other: Tensor) -> Tensor:
        return 0.5 * self.adapter.distance(heatmaps, other)

    def _supervised(self, step: Step, examples: Examples, joints: int) -> tuple[Tensor, Tensor]:
        """The coarse plus the refined output's loss, and the (1, N) logits of the domain."""
        seen = features_of(step.model, step.student_network, examples.images)
        refined, _, features = self.refinement(seen)
        coarse_loss, refined_loss = (
            lowest(self._error(each, examples.heatmaps), examples.valid, joints)
            for each in (seen.heatmaps, refined)
        )
        logits = self.classifier(scale_gradient(features, -dann_ramp(run_progress())))
        return coarse_loss + refined_loss, logits.reshape(1, -1)
