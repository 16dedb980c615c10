"""The choice of a correction, by a small network that is sure only of what it was made for."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from mmpose_sfda.adaptation.corrections import corrected
from mmpose_sfda.adaptation.pool import Pool
from mmpose_sfda.geometry.views import Keypoints, View

FAMILIAR = torch.linspace(60, 80, 120).view(40, 3, 1, 1).expand(-1, -1, 8, 8)


def teacher():
    """Its first layer gives 0 for a familiar crop."""
    network = nn.Sequential(nn.BatchNorm2d(3), nn.BatchNorm2d(3)).eval()
    network[0].running_mean.fill_(70)
    network[0].running_var.fill_(100)
    return network


def pool_of(images, network, counts_statistics=True):
    @torch.no_grad()
    def keypoints(given, crops, _):
        seen = (given if counts_statistics else network)(crops.images)
        score = (-seen.square().mean(dim=(1, 2, 3)) / 8).exp()[:, None]
        return Keypoints(torch.zeros(len(score), 1, 2), score, score > 0)

    model = SimpleNamespace(
        data_preprocessor=lambda crops: crops, keypoints=keypoints, reported=network
    )
    crops = [dict(view=View(each, torch.eye(3), torch.arange(1))) for each in images]
    return Pool(model, network, crops, np.arange(len(crops)))


def test_familiar_footage_is_left_alone():
    pool = pool_of(FAMILIAR, teacher())
    same, sentences = corrected(pool)
    assert same is pool and not sentences


def test_negatives_are_turned_back_for_all_that_reads_the_pool():
    pool, [sentence] = corrected(pool_of(255 - FAMILIAR, teacher(), False))
    assert "as negatives" in sentence
    assert torch.allclose(pool.map(lambda crops: [crops.images])[0], FAMILIAR, atol=1e-3)
    assert torch.allclose(pool.batches(40)[0].images, FAMILIAR, atol=1e-3)


def test_dim_footage_gets_its_own_early_statistics_and_the_teacher_keeps_its_own():
    pool, _ = corrected(pool_of(FAMILIAR / 4, network := teacher()))
    assert pool.network[0].running_mean.mean() == pytest.approx(17.5, abs=0.5)
    assert pool.network[1].running_var.tolist() == [1, 1, 1]
    assert network[0].running_mean.tolist() == [70, 70, 70]
