"""What a loss of a `TeacherStudent` is, and what it is given."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from mmengine.logging import MessageHub
from torch import Tensor, nn
from torch.utils.data import DataLoader

from mmpose_sfda.adaptation.adapters import Adapter
from mmpose_sfda.adaptation.augment import RandomView
from mmpose_sfda.adaptation.rounds import Rounds
from mmpose_sfda.adaptation.wrapper import EstimatorWrapper
from mmpose_sfda.geometry.views import Keypoints, View


def regression_loss(adapter: Adapter, output: Tensor, keypoints: Keypoints) -> Tensor:
    """(B, K) half the head's error against labels or pseudo labels in the same view."""
    return 0.5 * adapter.error(output, keypoints)


def run_progress() -> float:
    """The share of the current run's steps that are done, for schedules. Outside a run it is 1."""
    hub = MessageHub.get_current_instance()
    steps = hub.get_info("max_iters")
    return hub.get_info("iter", 0) / steps if steps else 1.0


@dataclass
class Step:
    """What the losses of one training step share. Each part is computed once, if asked for.

    `target` is the batch: its crops as `view` and, if a round labelled them, their `keypoints`.
    `easy` is a second such batch, where a round selects some crops.
    """

    model: EstimatorWrapper
    student_network: Any
    teacher_network: Any
    teacher_view: RandomView
    target: dict[str, Any]
    easy: dict[str, Any]

    @cached_property
    def crops(self) -> View:
        """What both the teacher's and the student's views are made of."""
        return self.model.crop(self.target["view"])

    @cached_property
    def pseudo_labels(self) -> Keypoints:
        """The teacher's keypoints from a random view, in the original image."""
        return self.model.keypoints(self.teacher_network, self.crops, self.teacher_view)

    @cached_property
    def teacher_input(self) -> View:
        """A random view for a loss that runs the teacher itself, in place of `pseudo_labels`."""
        return self.model.allowed(self.teacher_view)(self.crops, self.model.adapter.input_size)

    @cached_property
    def student_view(self) -> View:
        """Another random view."""
        draw = self.model.allowed(self.model.view)
        hide = self.pseudo_labels if draw.cutouts else None
        return draw(self.crops, self.model.adapter.input_size, hide)

    @cached_property
    def student_output(self) -> Tensor:
        """The student's output for its view."""
        return self.student(self.student_view.images)

    def student(self, images: Tensor) -> Tensor:
        """The student's output for any images."""
        return self.model.run(self.student_network, images)

    @torch.no_grad()
    def teacher(self, images: Tensor) -> Tensor:
        """The teacher's output for any images."""
        return self.model.run(self.teacher_network, images)

    def supervised_loss(self, crops: View, labels: Keypoints, turn: Tensor | float = 0.0) -> Tensor:
        """The student's mean error against `labels`, in a new random view of `crops`."""
        view, labels = self.model.augment(crops, labels, turn)
        return regression_loss(self.model.adapter, self.student(view.images), labels).mean()


class Loss(nn.Module):
    """One term of the objective. Its parameters, if it has any, train and are saved.

    A subclass implements `forward(step)`, which returns one number or a dict of named ones, and
    is registered in MMPose's `MODELS`. The model multiplies each by `weight`, and logs it.
    """

    mirror = True  # false if it was told that left and right look different
    labelled: Any = None  # a data set of target crops with true labels, which the run may share

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = weight

    def attach(self, model: EstimatorWrapper) -> None:
        """Called once the model has its networks: build any layers that must fit them."""

    def averaged(self) -> list[tuple[Tensor, Tensor]]:
        """Pairs of its parameters. The first follows the second as the teacher does the student."""
        return []

    def check(self, loader: DataLoader) -> None:
        """Raise an `InputError` if it cannot learn from `loader`."""

    def rounds(self, loader: DataLoader) -> Rounds | None:
        """The rounds of labelling that it needs, if any."""
        return None
