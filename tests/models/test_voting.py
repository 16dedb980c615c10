import cv2
import numpy as np
import pytest
import torch

from mmpose_sfda.adaptation.augment import RandomView
from mmpose_sfda.adaptation.labelling import above_floor
from mmpose_sfda.adaptation.voting import Voting, antialiased
from mmpose_sfda.geometry import affine
from mmpose_sfda.geometry.consensus import fuse
from mmpose_sfda.geometry.views import Keypoints, View

BODY = torch.tensor([[32.0, 12], [24, 40], [40, 50]])  # a head, and a left and a right foot


def crops(count, scale=1.0):
    matrix = torch.diag(torch.tensor([scale, scale, 1])).expand(count, 3, 3)
    images = 255 * torch.rand(count, 3, 64, 64)
    return View(images, matrix, torch.tensor([0, 2, 1]).expand(count, 3))


class UprightOnly:
    """A model that finds a body only where a view shows its head above its feet."""

    def __init__(self, angles):
        turn = affine.rotation_and_shear(torch.tensor(angles), torch.zeros(len(angles)))
        self.truth, self.views_taken = (BODY - 31.5) @ turn.mT + 31.5, 0

    def tolerance(self, crops):
        return torch.full((len(crops.images),), 3.0)

    def keypoints(self, network, crops, draw, turn):
        self.views_taken += 1
        sure = torch.ones(self.truth.shape[:2])
        xy = draw(crops, (64, 64), turn=turn).to_view(Keypoints(self.truth, sure, sure > 0)).xy
        up = torch.nn.functional.normalize(xy[:, 0] - xy[:, 1:].mean(1), dim=-1)[:, 1:] < -0.8
        found = torch.where(up[..., None], self.truth, 64 * torch.rand_like(self.truth))
        return Keypoints(found + 0.5 * torch.randn_like(found), sure * (0.3 + 0.5 * up), sure > 0)


def test_the_heaviest_cluster_wins_and_is_averaged():
    xy = torch.tensor([[10.0, 0], [10.2, 0], [50, 0]]).view(3, 1, 1, 2)
    found = fuse(xy, torch.tensor([0.3, 0.3, 0.5]).view(3, 1, 1), torch.tensor([4.0]))
    assert found.xy.flatten().tolist() == pytest.approx([10.1, 0], abs=1e-3)
    assert float(found.score) == pytest.approx(0.6, abs=1e-3)


def test_votes_find_bodies_at_any_angle():
    model, vote = UprightOnly([0.0, 180, 90, -135] * 8), Voting()
    shares = vote.shares(model, None, [crops(32)])
    assert shares.nonzero().flatten().tolist() == [0, 3, 4, 6]
    errors = (
        fuse(*vote.votes(model, None, crops(32), shares), torch.full((32,), 3.0)).xy - model.truth
    ).norm(dim=-1)
    assert errors.max() < 1.5 and errors.mean() < 0.4  # one look is off by 0.63 on average


def test_upright_footage_is_never_turned():
    model, vote = UprightOnly([0.0] * 16), Voting()
    shares = vote.shares(model, None, [crops(16)])
    model.views_taken = 0
    vote.votes(model, None, crops(16), shares)
    assert model.views_taken == 1 + vote.views


def test_only_shrunken_crops_are_blurred():
    enlarged, shrunken = crops(1, 2.0), crops(1, 0.25)
    torch.testing.assert_close(antialiased(enlarged).images, enlarged.images)
    expected = cv2.GaussianBlur(shrunken.images[0, 0].numpy(), (7, 7), 0.75)
    inner = np.s_[3:-3, 3:-3]
    np.testing.assert_allclose(
        antialiased(shrunken).images[0, 0][inner], expected[inner], atol=0.01
    )


def test_a_keypoint_that_the_footage_never_shows_is_not_taught():
    scores = torch.rand(100, 3) * torch.tensor([0.2, 0.2, 0.1]) + torch.tensor([0.7, 0.25, 0])
    assert above_floor(scores, 0.25).sum(dim=0).tolist() == [100, 100, 0]


def test_a_plain_view_keeps_every_pixel():
    view = crops(64)
    drawn = RandomView(40, scale=(0.8, 1.2), shift=0.1, plain=0.5, cubic=True)(view, (64, 64))
    same = (drawn.images - view.images).abs().amax(dim=(1, 2, 3)) < 0.01
    assert 20 < same.sum() < 44
