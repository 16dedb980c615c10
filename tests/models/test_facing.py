"""Swapped sides, on made-up poses whose features say which way each body faces."""

import numpy as np
import torch

from mmpose_sfda.adaptation.refiners import facing as module
from mmpose_sfda.adaptation.refiners.facing import body_parts, facing, runs_of
from mmpose_sfda.geometry.views import Keypoints

TWINS, COUNT = torch.tensor([1, 0, 2]), 400
FRONT = torch.tensor([[10.0, 50], [-10, 50], [0, 0]])
SCENES, ALONE = torch.arange(COUNT) // 10, torch.arange(COUNT)


def poses(backs):
    xy = torch.where(backs[:, None, None], FRONT[TWINS], FRONT) + torch.randn(len(backs), 3, 2)
    return Keypoints(xy, torch.ones(len(backs), 3), torch.ones(len(backs), 3) > 0)


def features(backs):
    """Of six body parts, the last two show a back."""
    shown = (torch.arange(32) < 8) * (torch.arange(6)[:, None] > 3)
    return torch.randn(len(backs), 6, 32) + 1.5 * backs[:, None, None] * shown


def swapped(seen, looks, twins, scenes, runs):
    votes = torch.cat([seen.xy, seen.score[..., None]], dim=2)[:, None]
    return module.swapped(seen, votes, looks, twins, scenes, runs)


def test_a_back_faces_the_other_way():
    assert facing(poses(torch.tensor([False, True])), TWINS).tolist() == [1, -1]


def test_single_backs_that_the_model_took_for_fronts_are_found_if_they_look_typical():
    backs = torch.rand(COUNT) < 0.4
    missed = backs & (torch.rand(COUNT) < 0.4)
    found = swapped(poses(backs & ~missed), features(backs), TWINS, SCENES, ALONE)
    assert (found & missed).sum() > 0.2 * missed.sum() and not (found & ~missed).any()


def test_whole_clips_of_backs_are_found():
    backs, missed = SCENES % 5 < 2, SCENES % 10 == 1
    found = swapped(poses(backs & ~missed), features(backs), TWINS, SCENES, SCENES)
    assert torch.equal(found, missed)


def test_the_surest_parts_are_looked_at(monkeypatch):
    monkeypatch.setattr(module, "_PARTS", 2)
    scores, twins = torch.tensor([[0.9, 0.1, 0.3, 0.8, 0.2]]), torch.tensor([2, 4, 0, 3, 1])
    assert body_parts(scores, twins).tolist() == [[3, 3], [0, 2]]


def test_labels_that_are_right_stay():
    backs = torch.rand(COUNT) < 0.3
    assert swapped(poses(backs), features(backs), TWINS, SCENES, ALONE).sum() <= 2


def test_an_animal_that_turns_round_does_not_show_its_other_side():
    angles = 1.3 * torch.randn(COUNT) + 1
    cos, sin = angles.cos(), angles.sin()
    turned = FRONT @ torch.stack([cos, sin, -sin, cos], dim=1).view(-1, 2, 2)
    seen = poses(torch.zeros(COUNT, dtype=torch.bool))._replace(xy=turned)
    assert (turned[:, 0, 0] < turned[:, 1, 0]).sum() > 100
    assert not swapped(seen, features(angles > 1.2), TWINS, SCENES, ALONE).any()


def test_nothing_is_swapped_on_features_that_do_not_tell_or_with_no_sides():
    backs = torch.rand(COUNT) < 0.3
    assert not swapped(poses(backs), torch.randn(COUNT, 6, 32), TWINS, SCENES, ALONE).any()
    assert not swapped(poses(backs), features(backs), torch.arange(3), SCENES, ALONE).any()


def test_a_run_ends_at_another_clip_another_body_or_a_long_gap():
    here, there = [0, 0, 10, 10], [50, 0, 60, 10]
    listed = [(0, 0, here), (0, 3, here), (1, 4, here), (1, 4, here), (1, 5, there), (1, 6, there)]
    listed.append((1, 200, there))
    rows = np.array(listed, [("clip", "i4"), ("frame", "i4"), ("box", "f4", 4)])
    assert runs_of(rows, 7).tolist() == [0, 0, 1, 2, 3, 3, 4]
