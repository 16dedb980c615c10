"""Moves the teacher after the student, and holds both to one BatchNorm policy."""

import math
from typing import Any

import torch
from mmengine.dist import all_reduce, all_reduce_params
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmpose.registry import HOOKS
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmpose_sfda.adaptation.teacher_student import TeacherStudent
from mmpose_sfda.errors import InputError, check_choice


@torch.no_grad()
def update_teacher(teacher: list[Tensor], student: list[Tensor], momentum: float) -> None:
    """Eq. 3 of MAPS, in one fused call."""
    torch._foreach_lerp_(teacher, student, 1 - momentum)


@torch.no_grad()
def _is_sound(loss: Tensor, student: list[Tensor]) -> bool:
    """Whether the step was finite on every rank. A finite loss can have a gradient that is not."""
    total = torch.stack(torch._foreach_norm(student)).sum() + loss
    all_reduce(total)
    return bool(total.isfinite())


def scaled_momentum(updates: int) -> float:
    """The paper's 0.999, lowered in a shorter run so that the teacher moves as far."""
    return min(0.999, max(0.0, 1 - 7.5 / updates))


def batch_norms(network: nn.Module) -> list[_BatchNorm]:
    """Those layers of `network`."""
    return [layer for layer in network.modules() if isinstance(layer, _BatchNorm)]


@HOOKS.register_module()
class MeanTeacherHook(Hook):
    """Keeps the teacher's parameters at the moving average of the student's.

    A step that is not finite never reaches the teacher. It sets the message hub's `diverged`.

    Args:
        batch_norm: `"train"`: both networks normalise by the batch, and each keeps its own
            running statistics, as in the authors' code. `"frozen"`: both keep the source's
            statistics. Scale and bias learn under either.
        momentum: The teacher's share of the average (mmdet's hook takes 1 minus this).
            None scales it to the length of the run.
    """

    def __init__(self, batch_norm: str, momentum: float | None = None) -> None:
        check_choice("batch_norm", batch_norm, ("train", "frozen"))
        if momentum is not None and not 0 <= momentum <= 1:
            raise InputError(f"`momentum` must be from 0 to 1, not {momentum}.")
        self.batch_norm, self.momentum = batch_norm, momentum

    def before_train(self, runner: Runner) -> None:
        model = getattr(runner.model, "module", runner.model)
        self._teacher = list(model.teacher.parameters())
        self._student = list(model.student.parameters())
        self._model = model
        if self.momentum is None:
            updates = math.ceil(runner.max_iters / runner.optim_wrapper._accumulative_counts)
            self.momentum = scaled_momentum(updates)
        runner.logger.info(f"Teacher momentum {self.momentum:.4f}, BatchNorm {self.batch_norm}")

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        self.set_modes(self._model)

    def set_modes(self, model: TeacherStudent) -> None:
        """Apply the BatchNorm policy to a model in train mode."""
        for teacher, student in zip(batch_norms(model.teacher), batch_norms(model.student)):
            # A layer that the backbone itself holds in eval mode stays there.
            teacher.training = student.training = student.training and self.batch_norm == "train"

    def after_train_iter(self, runner: Runner, batch_idx: int, **given: Any) -> None:
        sound = _is_sound(given["outputs"]["loss"], self._student)
        runner.message_hub.update_info("diverged", not sound, resumed=False)
        if not sound:
            return
        if runner.optim_wrapper.should_update() and self.momentum is not None:
            update_teacher(self._teacher, self._student, self.momentum)
        if runner.distributed and self.batch_norm == "train":
            layers = [layer for layer in batch_norms(self._model) if layer.track_running_stats]
            statistics = [each for n in layers for each in (n.running_mean, n.running_var)]
            all_reduce_params(statistics, op="mean")
