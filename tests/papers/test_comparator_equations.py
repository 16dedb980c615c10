"""Each comparator against a case worked by hand."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmpose.codecs import MSRAHeatmap
from scipy import ndimage
from torch import nn

from mmpose_sfda.adaptation.adapters import HeatmapAdapter
from mmpose_sfda.adaptation.labelling import Labels
from mmpose_sfda.adaptation.pool import Pool
from mmpose_sfda.geometry.views import Keypoints, View
from mmpose_sfda.papers.comparators import cc_ssl, post, regda, uda_animal, udape
from mmpose_sfda.papers.comparators.base import Features, aligned_heatmaps
from mmpose_sfda.papers.comparators.pose_prior import PosePrior, distance_to_poses
from mmpose_sfda.papers.comparators.style import adain
from tests.models.test_maps_equations import ADAPTER, MIRROR, labels, output, view


def prepared(loss, monkeypatch, module=None, progress=1.0, truth=None):
    """`loss` on 4x4 heatmaps. A "network" is then a function from images to `Features`."""
    loss.adapter = ADAPTER
    loss.source_batch = lambda step: (view()._replace(images=torch.ones(1, 3, 4, 4)), truth)
    if module:
        monkeypatch.setattr(module, "features_of", lambda _, network, images: network(images))
        monkeypatch.setattr(module, "run_progress", lambda: progress)
    return loss


def floats(terms):
    return {name: term.item() for name, term in terms.items()}


def test_heatmaps_follow_their_views():
    seen = output((0, 1, 2, 0.6))
    assert torch.allclose(
        aligned_heatmaps(seen, view(), view(MIRROR), ADAPTER), output((1, 2, 2, 0.6)), atol=1e-6
    )
    # At 4 pixels a cell, a view that lies 4 pixels to the right moves it by one cell.
    moved = view(torch.tensor([[[1.0, 0, 4], [0, 1, 0], [0, 0, 1]]]))
    coarse = HeatmapAdapter(MSRAHeatmap((16, 16), (4, 4), sigma=0.2))
    assert torch.allclose(
        aligned_heatmaps(seen, view(), moved, coarse), output((0, 2, 2, 0.6)), atol=1e-6
    )


def test_regda_false_maps_are_the_other_keypoints():
    heatmaps = torch.eye(4)[[0, 3, 3]].view(1, 3, 2, 2)
    true, false = regda.true_and_false(heatmaps, 0.2)
    assert torch.equal(true, heatmaps)
    assert false.flatten(2)[0].tolist() == [[0, 0, 0, 1], [1, 0, 0, 1], [1, 0, 0, 1]]
    # Chances of 1/2, 1/6, 1/6 and 1/6, against halves in the first and last cell.
    logits = torch.tensor([3.0, 1, 1, 1]).log().view(1, 1, 2, 2)
    assert regda.spatial_kl(logits, false[:, 1:2]).item() == pytest.approx(0.5 * math.log(3))


def test_regda_terms_reach_only_their_own_weights(monkeypatch):
    # The adversary repeats its input, in which a peak is 15 times as likely as any other cell.
    truth = labels([(1, 2), (3, 3)], valid=(True, False))
    loss = prepared(regda.RegDALoss(), monkeypatch, regda, truth=truth)
    loss.adversary = nn.Conv2d(2, 2, 1, bias=False)
    loss.adversary.weight.data = torch.eye(2)[..., None, None]
    peaks = output((0, 1, 2, 1), (1, 3, 3, 1))
    head = (math.log(15) * peaks).requires_grad_()
    seen = Features(None, head, math.log(45) / 10 * peaks)
    terms = loss(SimpleNamespace(model=None, student_network=lambda _: seen, student_view=view()))
    assert floats(terms) == pytest.approx(
        dict(
            source=(math.log(4 / 3) + 4 * math.log(2)) / 2,
            adversary=math.log(30),
            features=math.log(2),
        )
    )

    def gradients(name):
        both = head, loss.adversary.weight
        return torch.autograd.grad(terms[name], both, allow_unused=True)

    assert [each is None for each in gradients("adversary")] == [True, False]
    on_features, on_adversary = gradients("features")
    assert on_adversary is None
    assert on_features[0, 0, 2, 1].item() == pytest.approx(0.1 * (0.5 - 1) / 2, rel=1e-4)


def test_adain_takes_the_styles_mean_and_spread():
    content, style = (torch.tensor(each).view(1, 1, 1, 2) for each in ([0.0, 2], [10.0, 30]))
    assert adain(content, style, 1).flatten().tolist() == pytest.approx([10, 30], abs=1e-3)
    assert adain(content, style, 0.5).flatten().tolist() == pytest.approx([5, 16], abs=1e-3)


def test_occlusion_pastes_a_part_of_the_image_over_one_sure_keypoint():
    images = torch.arange(12 * 16.0).view(1, 1, 12, 16).expand(400, 3, -1, -1)
    found = labels([(9, 4), (2, 9)], score=(0.95, 0.85))
    found = Keypoints(*(part.expand(400, *part.shape[1:]) for part in found))
    moved = udape.Occlusion(size=3 / 16)(images, found) - images
    square = moved[:, :, 3:6, 8:11].clone()
    moved[:, :, 3:6, 8:11] = 0
    assert not moved.any() and (square == square[:, :1, :1, :1]).all()
    assert (square[:, 0, 0, 0] != 0).float().mean() == pytest.approx(0.5, abs=0.08)
    assert torch.equal(udape.Occlusion(1, threshold=0.99)(images, found), images)


def test_udape_restyles_the_source_and_the_teachers_view_but_not_the_students(monkeypatch):
    loss = udape.UDAPELoss(occlusion=dict(chance=0))
    loss = prepared(loss, monkeypatch, truth=labels([(1, 2), (3, 3)]))
    loss.restyled = lambda content, style: content + 10 * style + 100  # the source is 1
    outputs = {
        110: output((0, 0, 0, 0.9), (1, 3, 3, 0.2)),  # the teacher's
        101: output((0, 1, 2, 0.6), (1, 3, 3, 1)),
        0: output((1, 3, 0, 0.7)),  # in the mirror, that is the teacher's keypoint 0
    }
    step = SimpleNamespace(
        model=SimpleNamespace(adapter=ADAPTER),
        crops=view(),
        teacher_input=view(),
        student_view=view(MIRROR),
    )
    step.teacher = step.student = lambda images: outputs[int(images.mean())]
    assert floats(loss(step)) == pytest.approx(dict(source=0.5 * 0.16 / 32, consistency=0.09 / 32))


def test_cc_ssl_labels_with_the_mean_of_its_views():
    # The plain view is surest of (0, 0), but the four others agree on (3, 3).
    outputs = iter([output((0, 0, 0, 0.9), (0, 3, 3, 0.1))] + [output((0, 3, 3, 0.5))] * 4)
    model = SimpleNamespace(
        adapter=ADAPTER, allowed=lambda draw: draw, run=lambda *_: next(outputs)
    )
    pool = SimpleNamespace(model=model, network=None, map=lambda label: label(view()))
    found = cc_ssl.MeanHeatmap(view={})(pool).keypoints
    assert found.xy[0, 0].tolist() == [3, 3]
    assert found.score[0, 0].item() == pytest.approx((0.1 + 4 * 0.5) / 5)


def test_cc_ssl_keeps_a_growing_share_of_all_keypoints():
    scores = torch.tensor([[0.9, 0.8], [0.1, 0.7], [0.2, 0.3]])
    rounds = cc_ssl.ConfidentRounds([1 / 3, 2 / 3], video=False)
    rounds.labelling = lambda _: Labels(Keypoints(torch.zeros(3, 2, 2), scores, scores > 0))
    pool = Pool(None, None, range(4), np.array([0, 2, 3]))
    kept = [rounds.select(pool, number).labels[..., 3].tolist() for number in (0, 1)]
    assert kept == [[[1, 1], [0, 0], [0, 0], [0, 0]], [[1, 1], [0, 0], [0, 1], [0, 1]]]


def test_cc_ssl_carries_a_label_along_the_flow_where_confidence_drops():
    # The picture moves 3 pixels to the right a frame, and the crop 1. Another clip begins at b.
    texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(128, 300, (64, 64)), 2)
    names, frames = ["a/9.jpg", "a/8.jpg", "a/10.jpg", "b/11.jpg"], [1, 0, 2, 3]

    class Frames(list):
        dataset = SimpleNamespace(get_data_info=lambda index: dict(img_path=names[index]))

    crops = Frames()
    for frame in frames:
        image = torch.tensor(np.roll(texture, 2 * frame, axis=1)).byte().expand(3, -1, -1)
        matrix = torch.tensor([[1.0, 0, -frame], [0, 1, 0], [0, 0, 1]])
        crops.append(dict(view=View(image, matrix, torch.arange(2))))
    scores = torch.tensor([[0.1, 0.95], [1, 1], [0.1, 0.9], [0.1, 0.1]])
    given = Labels(Keypoints(torch.full((4, 2, 2), 30.0), scores, scores > 0))
    found = cc_ssl.OpticalFlow()(given, Pool(None, None, crops, np.arange(4))).keypoints
    assert found.xy[:, 0, 0].tolist() == pytest.approx([33, 30, 36, 30], abs=0.1)
    assert found.score[:, 0].tolist() == pytest.approx([0.9, 1, 0.81, 0.1])
    assert (found.xy[:, 1] == 30).all()
    assert cc_ssl.consecutive(["1.png", "2.png", "2.png", "3.png", "4.png", "x.png"]) == [(3, 4)]


def test_cc_ssl_weighs_pseudo_labels_tenfold(monkeypatch):
    loss = prepared(cc_ssl.CCSSLLoss(), monkeypatch, truth=labels([(1, 2), (3, 3)]))
    step = SimpleNamespace(
        student=lambda _: output((0, 1, 2, 0.6)),
        target=dict(view=None, keypoints=None),
        supervised_loss=lambda *_: torch.tensor(0.25),
    )
    assert floats(loss(step)) == pytest.approx(dict(source=0.5 * 1.16 / 32, target=2.5))


def test_uda_animal_schedule():
    at = uda_animal.Schedule.at
    assert at(0, 18) == pytest.approx((18, 15, 90 * math.exp(-5)))
    assert at(5.5 / 80, 18) == pytest.approx((15, 11.25, 90 * math.exp(-1.25)))
    assert at(0.5, 18) == (9, 8, 90) and at(0.5, 14).joints == 7


def test_uda_animal_counts_the_lowest_valid_losses():
    errors, valid = torch.tensor([[1.0, 5, 2, 3]]), torch.tensor([[False, True, True, True]])
    assert uda_animal.lowest(errors, valid, 2) == 2.5 and uda_animal.lowest(errors, valid, 4) == 2.5
    assert uda_animal.lowest(errors, valid, 1) == 2


def test_uda_animal_mixup_keeps_each_domain_in_the_majority():
    source, target = (
        uda_animal.Examples(*[torch.full((4, 1, 1, 1), value)] * 2, torch.tensor([valid] * 4))
        for value, valid in ((0.0, [True, False]), (1.0, [False, False]))
    )
    draws = [uda_animal.UDAAnimalLoss().mixup(source, target) for _ in range(100)]
    across = [pair for pair in draws if pair[0] is not source]
    assert 35 < len(across) < 65
    for first, second in across:
        assert (first.images <= 0.5).all() and torch.equal(first.images, first.heatmaps)
        assert torch.allclose(first.images, 1 - second.images, atol=1e-6)
        assert second.valid.tolist() == [[True, False]] * 4


def test_uda_animal_terms(monkeypatch):
    # Keypoint 0 is right, at 0.6 in the coarse output, 0.8 and 0.9 refined, and 1 for the teacher.
    # Keypoint 1 is 1 short in each, and 2 off between coarse and refined, so it never is lowest.
    truth = labels([(1, 2), (3, 3)])
    loss = prepared(uda_animal.UDAAnimalLoss(), monkeypatch, uda_animal, truth=truth)
    coarse, first, second = (
        output((0, 1, 2, h), (1, 3, 3, 2 * (h > 0.7))) for h in (0.6, 0.8, 0.9)
    )
    loss.mixup = lambda *both: both
    loss.refinement = lambda _: (first, second, torch.zeros(1))
    loss.teacher_refinement = lambda _: [output((0, 1, 2, 1), (1, 3, 3, 2))]
    loss.classifier = lambda features: features
    step = SimpleNamespace(
        model=SimpleNamespace(augment=lambda *given: given),
        target=dict(view=view(), keypoints=truth),
        student_view=view(),
        teacher_input=view(),
    )
    step.student_network = step.teacher_network = lambda _: Features(None, None, coarse)
    assert floats(loss(step)) == pytest.approx(
        dict(
            source=0.5 * (1.16 + 1.04) / 32,
            target=8 * 0.5 * (0.16 + 0.04) / 16,
            distillation=90 * 0.5 * 0.04 / 16,
            teacher=90 * 0.5 * 0.01 / 32,
            outputs=0.01 * 0.5 * 0.01 / 32,
            domain=5e-4 * math.log(2),
        ),
        rel=1e-4,
    )


def test_post_twins():
    # Standardised, each column is 1/sqrt(2) either way, so every correlation is 1/2 or -1/2.
    first, second = torch.tensor([[0.0, 5], [2, 1]]), torch.tensor([[1.0, 1], [3, 3]])
    assert post.barlow_twins(first, second).item() == pytest.approx(0.25 + 2.25 + 0.005 * 0.5)
    assert post.barlow_twins(torch.zeros(2, 1), torch.zeros(2, 1)) == 1  # a dead channel


@pytest.mark.parametrize(("progress", "twins", "prior"), [(0.2, 0.5, 0), (0.3, 1, 1)])
def test_post_terms(progress, twins, prior, monkeypatch):
    loss = prepared(post.POSTLoss(occlusion=dict(chance=0)), monkeypatch, post, progress)
    loss._prior = [nn.Identity()]  # so the term is the mean coordinate
    pair = View(*(torch.cat([part] * 2) for part in view()))
    features = torch.tensor([0.0, 2]).view(2, 1, 1, 1).expand(2, 1, 2, 2)
    taught, seen = (
        Features(features, None, output((0, 0, 0, a), (1, 3, 2, b)).expand(2, -1, -1, -1))
        for a, b in ((0.9, 0.2), (0.7, 0.5))
    )
    step = SimpleNamespace(
        model=SimpleNamespace(adapter=ADAPTER),
        teacher_network=lambda _: taught,
        student_network=lambda _: seen,
        **dict.fromkeys(("crops", "student_view", "teacher_input"), pair),
    )
    assert floats(loss(step)) == pytest.approx(
        dict(consistency=0.09 / 32, twins=twins * 0.25e-6, prior=prior * 1.25e-6), rel=1e-4
    )


def test_post_distance_is_the_mean_over_five_neighbours_and_over_bones():
    right, up, left = [1.0, 0], [0, 1.0], [-1.0, 0]
    clean = torch.tensor([[right, right]] * 3 + [[right, up]] * 2 + [[left, left]] * 4)
    found = distance_to_poses(torch.tensor([[right, right]]), clean)
    assert found.item() == pytest.approx(2 / 5 * math.sqrt(2) / 2)
    prior = PosePrior([(0, 1), (2, 3), (2, 1), (3, 4)], width=4)
    assert prior.parents == [None, None, 0, 1]
    poses = torch.tensor([[[0.0, 0], [3, 4], [3, 0], [1, 0], [1, -5]]])
    assert prior.directions(poses).flatten().tolist() == pytest.approx(
        [0.6, 0.8, -1, 0, 0, 1, 0, -1]
    )
