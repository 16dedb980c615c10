"""Chooses a run's result without labels, and gives the source model back if nothing beats it."""

import copy
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import broadcast_object_list, is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmpose.registry import HOOKS
from torch import Tensor, nn

from mmpose_sfda.adaptation.health import MARGIN, Health, is_blind, objection
from mmpose_sfda.adaptation.probe import Probe
from mmpose_sfda.adaptation.voting import Voting
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.views import Keypoints
from mmpose_sfda.io.files import write_json

FORMAT_VERSION = 1


def _weights(network: nn.Module) -> dict[str, Tensor]:
    return {name: value.to("cpu", copy=True) for name, value in network.state_dict().items()}


@HOOKS.register_module()
class GuardHook(Hook):
    """Checks the teacher on crops that training never sees, and ends the run on the best one.

    The verdict goes to the log and to `guard.json`. Its state lives in the message hub, which
    checkpoints hold.

    Args:
        checks: How many there are after the one at step 0, spread evenly over the run. 0
            switches the guard off.
        samples: The most crops that are held out. At most an eighth of them are.
        has_labels: Whether labels join the training; see `objection`.
    """

    priority = "BELOW_NORMAL"  # after the teacher has moved, and before it is saved

    def __init__(self, checks: int = 3, samples: int = 128, has_labels: bool = False) -> None:
        if checks < 0 or samples < 1:
            raise InputError(
                f"`checks` must be at least 0 and `samples` 1, not {checks} and {samples}."
            )
        self.checks, self.samples, self.has_labels = checks, samples, has_labels
        self._source: nn.Module | None = None

    def held_out(self, pool: int) -> int:
        """How many of `pool` crops to hold out. Of a handful, only the views are held out."""
        return min(self.samples, pool // 8) if pool >= 128 else 0

    def cost(self, pool: int) -> int:
        """How many crops it runs through the network."""
        looks = 2 * Voting.turns + Voting.views + (self.checks + 2) * Probe.LOOKS
        return (self.held_out(pool) or pool) * looks

    def remember_source(self, network: nn.Module) -> None:
        """The loop calls this before any hook has changed the weights."""
        self._source = copy.deepcopy(network)

    def before_train_epoch(self, runner: Runner) -> None:
        if not self.checks:
            return
        loop: Any = runner.train_loop
        self._model = loop.model
        indices = loop.held_out if len(loop.held_out) else loop.dataloader.sampler.pool
        self._probe = Probe(self._model, loop.dataloader.dataset, indices)
        if self._source is None:
            self._state = runner.message_hub.get_info("guard")
            if self._state is None:
                raise InputError(
                    "This run began with no guard. Set `default_hooks.guard.checks=0`."
                )
            return
        reference, source = self._probe.consensus(self._model.teacher), _weights(self._source)
        if loop.rounds:
            reference = loop.rounds.corrected(indices, reference)
        self._state = dict(
            reference=list(reference),
            source=self._health(self._source, reference)._asdict(),
            checks=[],
            chosen=None,
            best=0.0,
            stopped=False,
            weights=source,
        )
        runner.message_hub.update_info("guard", self._state)
        self._source = None
        start = Health(**self._state["source"])
        if runner.message_hub.get_info("statistics") == "target":
            start = self._check(runner, 0)
        if is_blind(start) and not self.has_labels:
            self._state.update(chosen=None, weights=source)
            self._stop(runner, 0, "the source model finds no steady pose in this footage")

    def after_train_iter(self, runner: Runner, batch_idx: int, **_: Any) -> None:
        if not self.checks:
            return
        step, steps = runner.iter + 1, runner.max_iters
        if runner.message_hub.get_info("diverged"):
            runner.optim_wrapper.optimizer.state.clear()  # the last checkpoint would hold it
            self._stop(runner, step, "the loss was not finite")
        elif (
            not self._state["stopped"]
            and step * self.checks // steps > runner.iter * self.checks // steps
        ):
            self._check(runner, step)
        if step == runner.max_iters:
            self._finish(runner)

    def _stop(self, runner: Runner, step: int, reason: str) -> None:
        self._state["checks"].append(dict(step=step, objection=reason))
        self._state["stopped"] = True
        runner.train_loop.end_after_this_step()

    def _health(self, network: nn.Module, reference: Sequence[Tensor]) -> Health:
        """The first rank's figures, so that all the ranks decide alike."""
        device = self._probe.tolerance.device
        found = [self._probe.health(network, Keypoints(*(part.to(device) for part in reference)))]
        broadcast_object_list(found)
        return found[0]

    def _check(self, runner: Runner, step: int) -> Health:
        state = self._state
        found = self._health(self._model.teacher, state["reference"])
        verdict = objection(found, Health(**state["source"]), self.has_labels)
        if verdict is None and found.steadiness < state["best"] - MARGIN and not self.has_labels:
            verdict = "an earlier model was steadier"
        if verdict is None:
            best = max(state["best"], found.steadiness)
            state.update(chosen=step, best=best, weights=_weights(self._model.teacher))
        state["checks"].append(dict(step=step, **found._asdict(), objection=verdict))
        figures = ", ".join(
            f"{name} {state['source'][name]:.3f} to {value:.3f}"
            for name, value in found._asdict().items()
        )
        runner.logger.info(f"Guard at step {step}: {figures}: {verdict or 'the best so far'}")
        return found

    @torch.no_grad()
    def _finish(self, runner: Runner) -> None:
        state = self._state
        for network in (self._model.teacher, self._model.student):
            network.load_state_dict(state["weights"])
        if state["chosen"] is None:
            verdict = (
                f"Adaptation did not help: {state['checks'][-1]['objection']}. "
                "The result is the source model, unchanged."
            )
        else:
            verdict = f"The result is the model of step {state['chosen']} of {runner.max_iters}."
        runner.logger.log(logging.WARNING if state["chosen"] is None else logging.INFO, verdict)
        record = {key: state[key] for key in ("chosen", "source", "checks")}
        if is_main_process():
            write_json(
                Path(runner.work_dir, "guard.json"),
                dict(version=FORMAT_VERSION, verdict=verdict, **record),
            )
