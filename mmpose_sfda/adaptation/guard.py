"""Chooses a run's result without labels, and gives the source model back if nothing beats it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import broadcast_object_list, is_main_process
from mmengine.runner import Runner
from mmpose.registry import HOOKS
from torch import Tensor, nn

from mmpose_sfda.adaptation.health import MARGIN, Health, estimated_gain, is_blind, objection
from mmpose_sfda.adaptation.probe import Probe
from mmpose_sfda.adaptation.run import AdaptationHook
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.views import Keypoints
from mmpose_sfda.io.files import write_json

FORMAT_VERSION = 1


def _weights(network: nn.Module) -> dict[str, Tensor]:
    return {name: value.to("cpu", copy=True) for name, value in network.state_dict().items()}


@dataclass
class GuardState:
    """What the guard has found so far."""

    reference: Sequence[Tensor]  # the source model's pseudo labels for the held-out crops
    source: dict[str, float]  # its `Health`
    weights: dict[str, Tensor]  # of the best model
    chosen: int | None = None  # that model's step; None for the source
    best: float = 0.0
    checks: list[dict[str, Any]] = field(default_factory=list)
    stopped: bool = False
    stalled: int = 0  # the checks since the last one that found a gain


@HOOKS.register_module()
class GuardHook(AdaptationHook):
    """Checks the teacher on crops that training never sees, and ends the run on the best one.

    The verdict goes to the log and to `guard.json`. It needs `SeededTrainLoop`.

    Args:
        checks: How many there are after the one at step 0, spread evenly over the run. 0
            switches the guard off.
        samples: The most crops that are held out. At most an eighth of them are.
        has_labels: Whether labels join the training; see `objection`.
        patience: The run ends after so many checks in a row that find no more gain. None lets
            it take all its steps.
    """

    priority = "BELOW_NORMAL"  # after the teacher has moved, and before it is saved
    state_name = "guard"

    def __init__(
        self,
        checks: int = 3,
        samples: int = 128,
        has_labels: bool = False,
        patience: int | None = None,
    ) -> None:
        if checks < 0 or samples < 1:
            raise InputError(
                f"`checks` must be at least 0 and `samples` 1, not {checks} and {samples}."
            )
        if patience is not None and patience < 1:
            raise InputError(f"`patience` must be at least 1, or None, not {patience}.")
        self.checks, self.samples, self.has_labels = checks, samples, has_labels
        self.patience, self.is_guard = patience, checks > 0

    def state_dict(self) -> dict[str, Any]:
        return vars(self.state) if self.checks else {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.state = GuardState(**state)

    def held_out(self, pool: int) -> int:
        """Of a handful of crops, only the views are held out."""
        return min(self.samples, pool // 8) if pool >= 128 and self.checks else 0

    def cost(self, pool: int) -> float:
        crops = (self.held_out(pool) or pool) if self.checks else 0
        labelling = self.run.labelling  # with refiners, the round labels these crops too
        own = 0 if labelling.refiners else labelling.cost(crops)
        return own + crops * (self.checks + 2) * Probe.VIEWS

    def prepare(self, runner: Runner) -> None:
        if not self.checks:
            return
        run = self.run
        pool = run.pool(run.held_out if len(run.held_out) else None)
        self._probe = Probe(pool)
        if runner.iter > 0:
            if not hasattr(self, "state"):
                raise InputError(
                    "This run began with no guard. Set `default_hooks.guard.checks=0`."
                )
            return
        reference = list(run.reference(pool))
        start = self._health(run.source, reference)
        self.state = GuardState(reference, start._asdict(), source := _weights(run.source))
        if run.has_changed_weights:
            start = self._check(runner, 0)
        if is_blind(start) and not self.has_labels:
            self.state.chosen, self.state.weights = None, source
            self._stop(0, "the source model finds no steady pose in this footage")

    def after_train_iter(self, runner: Runner, batch_idx: int, **_: Any) -> None:
        if not self.checks:
            return
        step, steps = runner.iter + 1, runner.max_iters
        is_due = step * self.checks // steps > runner.iter * self.checks // steps
        if self.run.diverged:
            runner.optim_wrapper.optimizer.state.clear()  # the last checkpoint would hold it
            self._stop(step, "the loss was not finite")
        elif is_due and not self.state.stopped:
            self._check(runner, step)
            if self.state.stalled == self.patience and step < steps:
                runner.logger.info(f"{self.patience} checks found no more gain, so the run ends.")
                self._end()
        if step == runner.max_iters:
            self._finish(runner)

    def _stop(self, step: int, reason: str) -> None:
        self.state.checks.append(dict(step=step, objection=reason))
        self._end()

    def _end(self) -> None:
        self.state.stopped = True
        self.run.end_after_this_step()

    def _health(self, network: nn.Module, reference: Sequence[Tensor]) -> Health:
        """The first rank's figures, so that all the ranks decide alike."""
        device = self._probe.tolerance.device
        found = [self._probe.health(network, Keypoints(*(part.to(device) for part in reference)))]
        broadcast_object_list(found)
        return found[0]

    def _check(self, runner: Runner, step: int) -> Health:
        state, teacher = self.state, self.run.model.teacher
        found = self._health(teacher, state.reference)
        source = Health.of(state.source)
        verdict, gain = objection(found, source, self.has_labels), estimated_gain(found, source)
        if verdict is None and found.merit < state.best - MARGIN and not self.has_labels:
            verdict = "an earlier model was better"
        has_gained = verdict is None and found.merit > state.best
        state.stalled = 0 if has_gained or step == 0 else state.stalled + 1
        if verdict is None:
            state.chosen, state.weights = step, _weights(teacher)
            state.best = max(state.best, found.merit)
        state.checks.append(dict(step=step, **found._asdict(), gain=gain, objection=verdict))
        figures = ", ".join(
            f"{name} {state.source[name]:.3f} to {value:.3f}"
            for name, value in found._asdict().items()
        )
        outcome = f"estimated gain {gain:+.1f}: {verdict or 'the best so far'}"
        runner.logger.info(f"Guard at step {step}: {figures}, {outcome}")
        return found

    @torch.no_grad()
    def _finish(self, runner: Runner) -> None:
        state, model = self.state, self.run.model
        model.teacher.load_state_dict(state.weights)
        if self.run.diverged:  # no checkpoint holds weights that are not finite
            model.student.load_state_dict(state.weights)
            for parameter in model.losses.parameters():
                parameter.nan_to_num_(0, 0, 0)
        if state.chosen is None:
            gain = 0.0
            verdict = (
                f"Adaptation did not help: {state.checks[-1]['objection']}. "
                "The result is the source model, unchanged."
            )
        else:
            check = next(each for each in state.checks if each["step"] == state.chosen)
            gain = estimated_gain(Health.of(check), Health.of(state.source))
            verdict = (
                f"The result is the model of step {state.chosen} of {runner.max_iters}. Its "
                f"estimated gain on this footage is {gain:+.0f} points of PCK@0.05."
            )
        runner.logger.log(logging.WARNING if state.chosen is None else logging.INFO, verdict)
        record = dict(chosen=state.chosen, gain=gain, source=state.source, checks=state.checks)
        if is_main_process():
            write_json(
                Path(runner.work_dir, "guard.json"),
                dict(version=FORMAT_VERSION, verdict=verdict, **record),
            )
