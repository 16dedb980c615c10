"""One teacher-student model for every source-free method. The config chooses its losses."""

import copy
from pathlib import Path
from typing import Any, cast

import torch
from mmengine.runner import Runner
from mmpose.models import TopdownPoseEstimator
from mmpose.registry import MODELS
from torch import Tensor, nn

from mmpose_sfda.adaptation.augment import RandomView
from mmpose_sfda.adaptation.estimators import build_estimator
from mmpose_sfda.adaptation.losses.base import Loss, Step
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

_STUDENT_VIEW = dict(rotation=40, scale=(0.8, 1.3), flip=0.5, color=0.3, cutouts=2)


def _build_losses(configs: dict[str, dict[str, Any] | None]) -> nn.ModuleDict:
    if not isinstance(configs, dict) or "type" in configs:
        raise InputError("Give each loss a name, as in `losses=dict(mine=dict(type=...))`.")
    built = {name: MODELS.build(loss) for name, loss in configs.items() if loss is not None}
    for name, loss in built.items():
        if not isinstance(loss, Loss):
            raise InputError(
                f"`model.losses.{name}` is a {type(loss).__name__}, which cannot train a "
                "TeacherStudent. Use a subclass of mmpose_sfda.adaptation.losses.base.Loss."
            )
    return nn.ModuleDict({name: loss for name, loss in built.items() if loss.weight != 0})


def _as_crops(inputs: list[Tensor], data_samples: list[Any]) -> dict[str, View]:
    """A batch of MMPose's own pipeline, less its labels. Each crop is its own original image."""
    images = torch.stack(list(inputs))
    same = torch.eye(3, device=images.device).expand(len(images), 3, 3)
    if "flip_indices" not in data_samples[0]:
        raise InputError("Add `flip_indices` to the `meta_keys` of the pipeline's PackPoseInputs.")
    flips = torch.tensor([each.flip_indices for each in data_samples], device=images.device)
    return dict(view=View(images, same, flips))


@MODELS.register_module()
class TeacherStudent(EstimatorWrapper):
    """Adapts a top-down estimator to unlabelled crops. The teacher is the result.

    Args:
        estimator: The source model's config: a dict, a file, or an `mmpose::` name.
        source_checkpoint: What both networks start from: a file, a URL or a finished run's folder.
            The config's `load_from` does as well.
        losses: Loss configs by name. None, or a weight of 0, switches one off. Default: the
            consistency loss alone, which is the mean teacher method.
        student_view: The fields of a `RandomView`. Default: a hard view, with cut-outs.
        teacher_view: Likewise. Default: the crop as it is.
        mirror: False if left and right look different. Then no view is ever mirrored.
        min_crop_area: Under 1, both views are made of one random crop.
        precision: See `Precision`.
        source_hint: How to get `source_checkpoint`, shown if it is missing.
    """

    roles = ("student", "teacher")

    def __init__(
        self,
        losses: dict[str, dict[str, Any] | None] | None = None,
        estimator: dict[str, Any] | str | None = None,
        source_checkpoint: str | None = None,
        student_view: dict[str, Any] | None = None,
        teacher_view: dict[str, Any] | None = None,
        min_crop_area: float = 1.0,
        precision: str = "auto",
        source_hint: str = "",
        mirror: bool = True,
    ) -> None:
        if estimator is None:
            raise InputError(
                "No source model is named. Add: "
                "--cfg-options model.estimator=CONFIG model.source_checkpoint=CHECKPOINT"
            )
        if not isinstance(estimator, dict):
            estimator = read_source_config(estimator).estimator
        network = build_estimator(estimator)
        view = _STUDENT_VIEW if student_view is None else student_view
        super().__init__(network, precision, view, min_crop_area)
        self.student = network
        self.teacher = copy.deepcopy(network).requires_grad_(False).eval()
        self.teacher_view = RandomView(**(teacher_view or {}))
        self.source_checkpoint, self.source_hint = source_checkpoint, source_hint
        default = dict(consistency=dict(type="ConsistencyLoss"))
        self.losses: Any = _build_losses(default if losses is None else losses)  # type: ignore[arg-type]
        self.mirror = mirror and all(loss.mirror for loss in self.losses.values())
        self.role = "teacher"  # the network that validation and tests see
        self.has_weights = self.has_hook = False
        for loss in self.losses.values():
            cast(Loss, loss).attach(self)

    @property
    def reported(self) -> TopdownPoseEstimator:
        return getattr(self, self.role)

    def check_inputs(self, runner: Runner) -> None:
        """Stop if there are no weights to start from."""
        if not (runner._load_from or self.has_weights):
            self.find_source()

    def check_hooks(self) -> None:
        """Stop if nothing would move the teacher."""
        if not self.has_hook:
            raise InputError(
                "TeacherStudent needs a MeanTeacherHook. Add "
                "`custom_hooks = [dict(type='MeanTeacherHook')]` to the config."
            )

    def check_dataset(self, dataset: Any) -> None:
        """Nothing: `MeanTeacherHook` checks the crops that it makes of any data set."""

    def forward(self, mode: str = "tensor", **batch: Any) -> Any:
        if mode == "loss":
            self.check_hooks()
        return super().forward(mode, **batch)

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
        """Set both networks to the source model."""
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
        self.losses.train(mode)
        self.teacher.eval()
        return self

    def loss(self, **batch: Any) -> dict[str, Tensor]:
        """Each weighted loss, for a batch of our crops or of MMPose's pipeline."""
        target = batch.get("target", batch)
        if "view" not in target:
            target = _as_crops(batch["inputs"], batch["data_samples"])
        step = Step(
            self, self.student, self.teacher, self.teacher_view, target, batch.get("easy", {})
        )
        terms = {}
        for name, loss in self.losses.items():
            found = loss(step)
            for part, term in found.items() if isinstance(found, dict) else [("", found)]:
                terms[f"loss_{name}_{part}" if part else f"loss_{name}"] = loss.weight * term
        return terms

    def label(self, crops: View, draw: RandomView) -> Keypoints:
        """The teacher's keypoints from a view of `crops`, in the original image."""
        return self.keypoints(self.teacher, crops, draw)
