"""Chooses, before training, whose BatchNorm statistics the model sees the target through."""

from typing import Any

import torch
from mmengine.dist import broadcast
from mmengine.runner import Runner
from mmpose.registry import HOOKS

from mmpose_sfda.adaptation.batch_norm import batch_norms, with_statistics_of
from mmpose_sfda.adaptation.probe import Probe
from mmpose_sfda.adaptation.run import AdaptationHook


@HOOKS.register_module()
class StatisticsHook(AdaptationHook):
    """Takes the target's statistics if more views then agree.

    They undo a change of light or sensor, but do harm where it is the poses that differ.

    Args:
        samples: How many crops give the statistics, and judge them. 0 switches it off.
    """

    state_name = "statistics"

    def __init__(self, samples: int = 96) -> None:
        self.samples, self.whose = samples, "source"

    def state_dict(self) -> dict[str, Any]:
        return dict(statistics=self.whose)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.whose = state["statistics"]

    def cost(self, pool: int) -> float:
        return min(self.samples, pool) * (2 * Probe.VIEWS + 1)

    def prepare(self, runner: Runner) -> None:
        model, pool = self.run.model, self.run.pool().evenly(self.samples)
        if runner.iter > 0 or not batch_norms(model.teacher) or len(pool) < 2:
            return
        # Shuffled, since each batch is normalised by itself, and neighbours look alike.
        order = torch.randperm(len(pool), generator=torch.Generator().manual_seed(0))
        probe = Probe(pool.take(order.numpy()))
        other = with_statistics_of(model, model.teacher, probe.batches)
        before, after = (float(probe.agreement(n).mean()) for n in (model.teacher, other))
        for network in (model.teacher, model.student):
            if after > before:
                network.load_state_dict(other.state_dict())
            for buffer in network.buffers():
                broadcast(buffer)
        self.whose = "target" if after > before else "source"
        self.run.has_changed_weights |= after > before
        runner.logger.info(
            f"Views agree on {before:.1%} of keypoints with the source's BatchNorm statistics, "
            f"and on {after:.1%} with the target's. Using the {self.whose}'s."
        )
