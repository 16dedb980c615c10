"""Moves the teacher after the student, and holds both to one BatchNorm policy."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmengine.dist import all_reduce, all_reduce_params
from mmengine.hooks import EMAHook
from mmengine.runner import Runner
from mmpose.registry import HOOKS
from torch import Tensor, nn
from torch.utils.data import DataLoader

from mmpose_sfda.adaptation.batch_norm import batch_norms
from mmpose_sfda.adaptation.rounds import Progress
from mmpose_sfda.adaptation.run import Adaptation, AdaptationHook
from mmpose_sfda.engine.preflight import divergence
from mmpose_sfda.errors import InputError, check_choice


@torch.no_grad()
def update_teacher(teacher: list[Tensor], student: list[Tensor], momentum: float) -> None:
    """Eq. 3 of MAPS, in one fused call."""
    torch._foreach_lerp_(teacher, student, 1 - momentum)


@torch.no_grad()
def _mixed(student: list[Tensor], source: list[Tensor], shares: list[float]) -> Any:
    return torch._foreach_lerp(student, source, shares) if any(shares) else student


@torch.no_grad()
def _is_sound(loss: Tensor, student: list[Tensor]) -> bool:
    """Whether the step was finite on every rank. A finite loss can have a gradient that is not."""
    total = torch.stack(torch._foreach_norm(student)).sum() + loss
    all_reduce(total)
    return bool(total.isfinite())


def scaled_momentum(updates: int) -> float:
    """The paper's 0.999, lowered in a shorter run so that the teacher moves as far."""
    return min(0.999, max(0.0, 1 - 7.5 / updates))


def shares_by_depth(network: nn.Module, shares: Sequence[float]) -> list[float]:
    """For each parameter, the value of `shares` at its layer's place among all the layers."""
    owners = [name.rpartition(".")[0] for name, _ in network.named_parameters()]
    places = {name: place for place, name in enumerate(dict.fromkeys(owners))}
    knots = np.linspace(0, len(places) - 1, len(shares))
    return np.interp([places[name] for name in owners], knots, shares).tolist()


def _statistics(network: nn.Module) -> list[Any]:
    layers = [each for each in batch_norms(network) if each.track_running_stats]
    return [each for layer in layers for each in (layer.running_mean, layer.running_var)]


@HOOKS.register_module()
class MeanTeacherHook(AdaptationHook):
    """Runs a `TeacherStudent` under any loop, and keeps the teacher at the student's average.

    It also loads the source model, and starts each round of labelling that a loss asks for. A
    step that is not finite never reaches the teacher.

    Args:
        batch_norm: `"frozen"`: both networks keep the source's statistics. `"train"`: both
            normalise by the batch, and each keeps its own running statistics, as in the code of
            MAPS's authors. `"student"`: the student normalises by the batch, and the teacher
            copies its running statistics. With `momentum=0` the result is then the student
            itself. Scale and bias learn under each.
        momentum: The teacher's share of the average (mmdet's hook takes 1 minus this).
            None scales it to the length of the run.
        source_share: The teacher follows a mix of weights, of which this share is the source
            model's and the rest the student's. It then forgets less of the old domain. Several
            shares are spread evenly from the first layer to the last.
    """

    state_name = "labels"

    def __init__(
        self,
        batch_norm: str = "frozen",
        momentum: float | None = None,
        source_share: float | Sequence[float] = 0.0,
    ) -> None:
        check_choice("batch_norm", batch_norm, ("train", "frozen", "student"))
        if momentum is not None and not 0 <= momentum <= 1:
            raise InputError(f"`momentum` must be from 0 to 1, not {momentum}.")
        self.batch_norm, self.momentum = batch_norm, momentum
        self.progress, self.source_share = Progress(), np.atleast_1d(source_share)
        if not (0 <= self.source_share.min() < 1 and self.source_share.max() <= 1):
            raise InputError(f"`source_share` must be from 0 to 1, and not all 1: {source_share}.")
        self._source: list[Tensor] = []  # its parameters, if the teacher follows them

    def state_dict(self) -> dict[str, Any]:
        return dict(self.progress.state_dict(), mirror=self.run.model.mirror, source=self._source)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.progress = Progress.of(state.get("selection"), state.get("rounds", ()))
        self._source = state.get("source", [])

    def workload(self, runner: Runner, loader: DataLoader) -> Adaptation:
        """The run's state. `SeededTrainLoop` asks for it early, to plan the run."""
        return Adaptation(runner, loader, self.set_modes, self._rehearse_update)

    def _rehearse_update(self, model: Any) -> None:
        teacher, student = list(model.teacher.parameters()), list(model.student.parameters())
        shares = shares_by_depth(model.teacher, self.source_share)
        update_teacher(teacher, _mixed(student, teacher, shares), momentum=0.99)

    def before_run(self, runner: Runner) -> None:
        if any(isinstance(hook, EMAHook) for hook in runner.hooks):
            raise InputError("The teacher is already a moving average. Remove the EMAHook.")

    def before_train(self, runner: Runner) -> None:
        if not hasattr(self, "run"):
            self.workload(runner, runner.train_dataloader)
        self.run.begin(self.progress)
        model = self.run.model
        self._teacher = list(model.teacher.parameters())
        self._student = list(model.student.parameters())
        self._shares = shares_by_depth(model.teacher, self.source_share)
        if any(self._shares):
            start = zip(self._source or self._teacher, self._teacher)
            self._source = [kept.detach().to(own.device, copy=True) for kept, own in start]
        if self.momentum is None:
            updates = math.ceil(runner.max_iters / runner.optim_wrapper._accumulative_counts)
            self.momentum = scaled_momentum(updates)
        runner.logger.info(f"Teacher momentum {self.momentum:.4f}, BatchNorm {self.batch_norm}")

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        self.run.add_labels(data_batch)
        self.set_modes(self.run.model)

    def set_modes(self, model: Any) -> None:
        """Apply the BatchNorm policy to a `TeacherStudent` in train mode."""
        for teacher, student in zip(batch_norms(model.teacher), batch_norms(model.student)):
            # A layer that the backbone itself holds in eval mode stays there.
            student.training = student.training and self.batch_norm != "frozen"
            teacher.training = student.training and self.batch_norm == "train"

    def after_train_iter(self, runner: Runner, batch_idx: int, **given: Any) -> None:
        self.run.diverged = not _is_sound(given["outputs"]["loss"], self._student)
        if self.run.diverged:
            if not self.run.is_guarded:
                raise divergence(runner.iter + 1)
            return
        model = self.run.model
        if runner.optim_wrapper.should_update() and self.momentum is not None:
            followed = _mixed(self._student, self._source, self._shares)
            update_teacher(self._teacher, followed, self.momentum)
            if pairs := [pair for loss in model.losses.values() for pair in loss.averaged()]:
                averages, learners = map(list, zip(*pairs))
                update_teacher(averages, learners, self.momentum)
        if runner.distributed and self.batch_norm != "frozen":
            all_reduce_params(_statistics(model), op="mean")
        if self.batch_norm == "student":
            for own, learnt in zip(_statistics(model.teacher), _statistics(model.student)):
                own.copy_(learnt)
