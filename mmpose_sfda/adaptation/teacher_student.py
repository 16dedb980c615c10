"""One teacher-student model for every source-free method. The config chooses its losses."""

import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from mmpose.models import TopdownPoseEstimator
from mmpose.registry import MODELS
from torch import Tensor

from mmpose_sfda.adaptation.augment import RandomView
from mmpose_sfda.adaptation.estimators import build_estimator
from mmpose_sfda.adaptation.wrapper import EstimatorWrapper
from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.views import Keypoints, View
from mmpose_sfda.io.source_config import read_source_config
from mmpose_sfda.io.weights import (
    check_sides,
    estimator_weights,
    is_final,
    last_checkpoint,
    load_strictly,
)
from mmpose_sfda.papers.maps.losses import SelfPacedLoss, regression_loss


@dataclass
class Step:
    """What the losses of one training step share. Each part is computed once, if asked for."""

    model: TeacherStudent
    target: dict[str, Any]
    easy: dict[str, Any]

    @cached_property
    def crops(self) -> View:
        """What both the teacher's and the student's views are made of."""
        return self.model.crop(self.target["view"])

    @cached_property
    def pseudo_labels(self) -> Keypoints:
        """The teacher's keypoints from a random view, in the original image."""
        return self.model.label(self.crops, self.model.teacher_view)

    @cached_property
    def student_view(self) -> View:
        """Another random view."""
        draw = self.model.view
        hide = self.pseudo_labels if draw.cutouts else None
        return draw(self.crops, self.model.adapter.input_size, hide)

    @cached_property
    def student_output(self) -> Tensor:
        """The student's output for its view."""
        return self.student(self.student_view.images)

    def student(self, images: Tensor) -> Tensor:
        """The student's output for any images."""
        return self.model.run(self.model.student, images)


@MODELS.register_module()
class TeacherStudent(EstimatorWrapper):
    """Adapts a top-down estimator to unlabelled crops. The teacher is the result.

    Args:
        estimator: The source model's config: a dict, a file, or an `mmpose::` name.
        source_checkpoint: What both networks start from: a file, a URL or a finished run's folder.
        losses: Loss configs by name. None, or a weight of 0, switches one off.
        student_view: The fields of a `RandomView`.
        teacher_view: Likewise.
        min_crop_area: Under 1, both views are made of one random crop.
        precision: See `Precision`.
        source_hint: How to get `source_checkpoint`, shown if it is missing.
    """

    def __init__(
        self,
        losses: dict[str, dict[str, Any] | None],
        estimator: dict[str, Any] | str | None = None,
        source_checkpoint: str | None = None,
        student_view: dict[str, Any] | None = None,
        teacher_view: dict[str, Any] | None = None,
        min_crop_area: float = 1.0,
        precision: str = "auto",
        source_hint: str = "",
    ) -> None:
        if estimator is None:
            raise InputError(
                "No source model is named. Add: "
                "--cfg-options model.estimator=CONFIG model.source_checkpoint=CHECKPOINT"
            )
        if not isinstance(estimator, dict):
            estimator = read_source_config(estimator).estimator
        network = build_estimator(estimator)
        super().__init__(network, precision, student_view, min_crop_area)
        self.student = network
        self.teacher = copy.deepcopy(network).requires_grad_(False).eval()
        self.teacher_view = RandomView(**(teacher_view or {}))
        self.source_checkpoint, self.source_hint = source_checkpoint, source_hint
        built = {name: MODELS.build(loss) for name, loss in losses.items() if loss is not None}
        self.losses = {name: loss for name, loss in built.items() if loss.weight != 0}
        self.has_weights = False
        self.reports_student = False

    @property
    def reported(self) -> TopdownPoseEstimator:
        return self.student if self.reports_student else self.teacher

    @property
    def is_self_paced(self) -> bool:
        """Whether a loss needs easy samples."""
        return any(isinstance(loss, SelfPacedLoss) for loss in self.losses.values())

    def init_weights(self) -> None:
        """Nothing: `load_source` or a checkpoint sets every weight, so nothing is downloaded."""

    def find_source(self) -> str:
        """The source checkpoint's file or URL."""
        source = self.source_checkpoint
        if source and ("://" in source or Path(source).expanduser().is_file()):
            return source
        if source and (last := last_checkpoint(Path(source).expanduser())):
            return str(last)
        raise InputError(
            f"The source checkpoint {f'{source} does not exist' if source else 'is not set'}. "
            f"{self.source_hint}\n"
            "To use a file that you have, add: --cfg-options model.source_checkpoint=FILE"
        )

    def load_source(self, metainfo: dict[str, Any]) -> None:
        """Step 1 of Algorithm 1: set both networks to the source model."""
        source = self.find_source()
        checkpoint = load_checkpoint(source)
        if source != self.source_checkpoint and not is_final(checkpoint):
            raise InputError(
                f"The source run in {self.source_checkpoint} has not finished. Continue it with "
                f"--resume, or use it as it is: --cfg-options model.source_checkpoint={source}"
            )
        self._load_both(estimator_weights(checkpoint), source)
        check_sides(checkpoint, metainfo, source)

    def _load_both(self, weights: dict[str, Tensor], origin: str) -> None:
        load_strictly(self.teacher, weights, origin)
        self.student.load_state_dict(self.teacher.state_dict())
        self.has_weights = True

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *_: Any) -> None:
        """A plain checkpoint loads both networks. One that does not fit is an error."""
        self._load_both(estimator_weights(state_dict), "The checkpoint")
        if not any(key.startswith(f"{prefix}student.") for key in state_dict):
            state_dict.clear()
            state_dict.update(self.state_dict(prefix=prefix))

    def train(self, mode: bool = True) -> TeacherStudent:
        """The teacher stays in eval mode; `MeanTeacherHook` decides for the BatchNorm layers."""
        self.training = mode
        self.student.train(mode)
        self.teacher.eval()
        return self

    def loss(self, **batch: Any) -> dict[str, Tensor]:
        """The terms of Eq. 10 and 12, which mmengine adds up."""
        step = Step(self, batch.get("target", batch), batch.get("easy", {}))
        return {f"loss_{name}": loss.weight * loss(step) for name, loss in self.losses.items()}

    def label(self, crops: View, draw: RandomView) -> Keypoints:
        """The teacher's keypoints from a view of `crops`, in the original image."""
        return self.look(self.teacher, crops, draw)

    @torch.no_grad()
    def difficulty(self, crops: View, labels: Keypoints, teacher: Any = None) -> Tensor:
        """Eq. 7: (B,) the teacher's (or its copy's) loss on the labels that a random view shows."""
        view, labels = self.augment(crops, labels)
        loss = regression_loss(self.adapter, self.run(teacher or self.teacher, view.images), labels)
        return (loss.sum(dim=1) / labels.valid.sum(dim=1)).nan_to_num(torch.inf)
