import math

import numpy as np
import pytest
import torch
from mmengine.logging import MessageHub
from mmpose.registry import MODELS
from scipy.linalg import subspace_angles
from torch.nn import functional as F

from mmpose_sfda.papers.comparators.discrepancies import RSDLoss
from mmpose_sfda.papers.voxelpose_da.discriminator import DropoutDomainDiscriminator
from mmpose_sfda.papers.voxelpose_da.domain_loss import Domain


def domains(shift=1.0):
    source, target = torch.randn(4, 6, 3, 5), torch.randn(3, 6, 4, 2) * (1 + shift) + shift
    return [Domain(each.requires_grad_(), each[:, :2].detach()) for each in (source, target)]


def plain_gradients(member, source, target):
    """Of one member's cross entropy with no reversal, for the features and for its weights."""
    loss = 0
    for label, domain in enumerate((source, target)):
        logits = member(domain.features.permute(0, 2, 3, 1))
        loss += F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, label)) / 2
    return torch.autograd.grad(loss, [source.features, target.features, member[0].weight])


@pytest.mark.parametrize("kept", [(1, 1, 1), (1, 0, 1), (0, 1, 0), (0, 0, 0)])
def test_only_kept_members_reach_the_backbone_reversed_and_all_learn(kept):
    ensemble = DropoutDomainDiscriminator(6, 3, weight=0.25, ramp=False)
    ensemble.draw_kept = lambda device: torch.tensor(kept, dtype=torch.bool)
    pair = domains()
    plain = [plain_gradients(member, *pair) for member in ensemble.members]
    ensemble(*pair)["loss_domain"].backward()
    for side, domain in enumerate(pair):
        expected = -0.25 * sum(keep * each[side] for keep, each in zip(kept, plain))
        torch.testing.assert_close(domain.features.grad, expected, atol=1e-8, rtol=1e-4)
        assert domain.features.grad.any() == any(kept)
    for member, each in zip(ensemble.members, plain):
        assert each[2].any()
        torch.testing.assert_close(member[0].weight.grad, 0.25 * each[2], atol=1e-8, rtol=1e-4)


def test_members_are_dropped_at_the_rate_but_never_all():
    def draws(dropout):
        ensemble = DropoutDomainDiscriminator(2, 5, dropout, hidden_channels=1)
        return torch.stack([ensemble.draw_kept(torch.device("cpu")) for _ in range(2000)]).float()

    assert draws(0.3).mean().item() == pytest.approx(0.7, abs=0.02)
    assert draws(0).all()
    last = draws(1)
    assert (last.sum(1) == 1).all() and (last.mean(0) - 0.2).abs().max() < 0.04


def test_the_ramp_follows_the_run():
    hub = MessageHub.get_instance("ramp")
    ensemble = DropoutDomainDiscriminator(2)
    for step in (0, 10, 100):
        hub.update_info_dict(dict(iter=step, max_iters=100))
        assert ensemble.strength() == pytest.approx(2 / (1 + math.exp(-step / 10)) - 1)


def value(kind, source, target, **options):
    loss = MODELS.build(dict(type=kind, weight=1, ramp=False, **options))
    rows = (torch.tensor(each).float()[..., None, None] for each in (source, target))
    return loss(*(Domain(each, each) for each in rows))["loss_domain"].item()


def test_the_comparators_by_hand():
    assert value("DDCLoss", [[0, 0], [2, 0]], [[1, 3]]) == 9
    # Covariances [[2, 0], [0, 0]] and [[0, 0], [0, 8]].
    assert value("DeepCORALLoss", [[0, 0], [2, 0]], [[0, 0], [0, 4]]) == (4 + 64) / 16
    # Two points are at the typical distance from each other.
    five = np.mean([math.exp(-1 / width) for width in (0.25, 0.5, 1, 2, 4)])
    for kind, kernel in dict(MMDLoss=1 / math.e, DANLoss=five, JANLoss=five / math.e).items():
        assert value(kind, [[0, 0]], [[3, 4]]) == pytest.approx(2 - 2 * kernel)


def test_rsd_agrees_with_scipys_angles():
    source, target = np.random.default_rng(0).normal(size=(2, 3, 8))
    expected = np.sin(subspace_angles(source.T, target.T)).sum()
    assert value("RSDLoss", source, target, mismatch=0) == pytest.approx(expected, abs=1e-4)
    assert value("RSDLoss", source, target) > expected + 1e-3
    same = torch.ones(3, 8, 1, 1, requires_grad=True)
    RSDLoss(ramp=False)(Domain(same), Domain(same))["loss_domain"].backward()
    assert same.grad.isfinite().all()


@pytest.mark.parametrize("kind", ["DDC", "DAN", "JAN", "DeepCORAL", "MMD", "RSD"])
def test_descent_brings_the_domains_together(kind):
    loss, pair = MODELS.build(dict(type=f"{kind}Loss", ramp=False)), domains()
    optimizer = torch.optim.Adam([each.features for each in pair], 0.02)
    seen = []
    for _ in range(60):
        optimizer.zero_grad()
        seen.append(loss(*pair)["loss_domain"])
        seen[-1].backward()
        optimizer.step()
    assert seen[-1] < 0.9 * seen[0]
