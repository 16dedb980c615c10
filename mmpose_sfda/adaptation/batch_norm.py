"""A network's BatchNorm layers, and their statistics on other images."""

import copy

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmpose_sfda.adaptation.augment import RandomView
from mmpose_sfda.adaptation.wrapper import EstimatorWrapper
from mmpose_sfda.geometry.views import View


def batch_norms(network: nn.Module) -> list[_BatchNorm]:
    """Those layers of `network`."""
    return [layer for layer in network.modules() if isinstance(layer, _BatchNorm)]


def with_statistics_of(
    model: EstimatorWrapper, network: nn.Module, batches: list[View]
) -> nn.Module:
    """A copy of `network` whose BatchNorm layers hold the statistics of some crops."""
    network = copy.deepcopy(network).eval()
    for layer in batch_norms(network):
        layer.reset_running_stats()
        layer.train().momentum = None  # the plain mean over the batches
    for batch in batches:
        if len(batch.images) > 1:
            model.keypoints(network, batch, RandomView())
    return network.eval()
