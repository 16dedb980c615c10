"""Chooses, before training, whose BatchNorm statistics the model sees the target through."""

import copy
from typing import Any

import torch
from mmengine.dist import broadcast
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmpose.registry import HOOKS
from torch import nn

from mmpose_sfda.adaptation.augment import RandomView
from mmpose_sfda.adaptation.mean_teacher_hook import batch_norms
from mmpose_sfda.adaptation.probe import Probe
from mmpose_sfda.io.sampling import evenly


def with_statistics_of(probe: Probe, network: nn.Module) -> nn.Module:
    """A copy of `network` whose BatchNorm layers hold the statistics of the probe's crops."""
    network = copy.deepcopy(network).eval()
    for layer in batch_norms(network):
        layer.reset_running_stats()
        layer.train().momentum = None  # the plain mean over the batches
    for batch in probe.batches:
        if len(batch.images) > 1:
            probe.model.look(network, batch, RandomView())
    return network.eval()


@HOOKS.register_module()
class StatisticsHook(Hook):
    """Takes the target's statistics if more views then agree.

    They undo a change of light or sensor, but do harm where it is the poses that differ.

    Args:
        samples: How many crops give the statistics, and judge them. 0 switches it off.
    """

    def __init__(self, samples: int = 96) -> None:
        self.samples = samples

    def cost(self, pool: int) -> int:
        """How many crops it runs through the network."""
        return min(self.samples, pool) * (2 * Probe.LOOKS + 1)

    def before_train(self, runner: Runner) -> None:
        loop: Any = runner.train_loop
        model, pool = loop.model, loop.dataloader.sampler.pool
        if runner.iter > 0 or not batch_norms(model.teacher) or min(len(pool), self.samples) < 2:
            return
        # Shuffled, since each batch is normalised by itself, and neighbours look alike.
        order = torch.randperm(
            min(self.samples, len(pool)), generator=torch.Generator().manual_seed(0)
        )
        probe = Probe(model, loop.dataloader.dataset, evenly(pool, self.samples)[order.numpy()])
        other = with_statistics_of(probe, model.teacher)
        before, after = (float(probe.agreement(n).mean()) for n in (model.teacher, other))
        for network in (model.teacher, model.student):
            if after > before:
                network.load_state_dict(other.state_dict())
            for buffer in network.buffers():
                broadcast(buffer)
        whose = "target" if after > before else "source"
        runner.message_hub.update_info("statistics", whose)
        runner.logger.info(
            f"Views agree on {before:.1%} of keypoints with the source's BatchNorm statistics, "
            f"and on {after:.1%} with the target's. Using the {whose}'s."
        )
