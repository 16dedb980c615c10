"""Each equation against a case worked by hand, on 4x4 heatmaps of 4x4 inputs."""

from types import SimpleNamespace

import pytest
import torch
from mmpose.codecs import MSRAHeatmap
from scipy import stats
from torchvision.transforms.functional import affine as tv_affine

from mmpose_sfda.adaptation.adapters import HeatmapAdapter
from mmpose_sfda.adaptation.losses.base import Step, regression_loss
from mmpose_sfda.adaptation.mean_teacher_hook import scaled_momentum, update_teacher
from mmpose_sfda.geometry import affine
from mmpose_sfda.geometry.views import Keypoints, View
from mmpose_sfda.papers.maps import selection
from mmpose_sfda.papers.maps.losses import (
    ConsistencyLoss,
    SelfMixupLoss,
    SelfPacedLoss,
)
from mmpose_sfda.papers.maps.selection import easiest
from mmpose_sfda.papers.maps.warping import WarpedConsistencyLoss, warped_back

# So narrow a Gaussian is 1 in its cell and 0 elsewhere.
ADAPTER = HeatmapAdapter(MSRAHeatmap((4, 4), (4, 4), sigma=0.2))
MIRROR = torch.tensor([[[-1.0, 0, 3], [0, 1, 0], [0, 0, 1]]])


def labels(xy, score=(1.0, 1.0), valid=(True, True)):
    return Keypoints(torch.tensor([xy]).float(), torch.tensor([score]), torch.tensor([valid]))


def view(matrix=None):
    matrix = torch.eye(3)[None] if matrix is None else matrix
    return View(torch.zeros(1, 3, 4, 4), matrix, torch.tensor([[1, 0]]))


def output(*peaks):
    heatmaps = torch.zeros(1, 2, 4, 4)
    for keypoint, x, y, height in peaks:
        heatmaps[0, keypoint, y, x] = height
    return heatmaps


def test_eq_1_2_and_7_regression():
    # Keypoint 0 is 0.4 short in the right cell. Keypoint 1 has 0.5 in a wrong one.
    heatmaps = output((0, 1, 2, 0.6), (1, 0, 0, 0.5))
    loss = regression_loss(ADAPTER, heatmaps, labels([(1, 2), (3, 3)]))
    assert loss[0].tolist() == pytest.approx([0.5 * 0.16 / 16, 0.5 * (0.25 + 1) / 16])
    unlabelled = labels([(1, 2), (3, 3)], valid=(True, False))
    assert regression_loss(ADAPTER, heatmaps, unlabelled)[0, 1] == 0


def test_eq_3_moving_average():
    teacher, student = [torch.tensor([1.0, 2.0])], [torch.tensor([3.0, -2.0])]
    update_teacher(teacher, student, momentum=0.9)
    assert teacher[0].tolist() == pytest.approx([1.2, 1.6])
    assert student[0].tolist() == [3, -2]
    assert [scaled_momentum(n) for n in (5, 750, 7500, 75000)] == pytest.approx(
        [0, 0.99, 0.999, 0.999]
    )


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (ConsistencyLoss(), 0.09),  # only the teacher's keypoint 0 is above the median
        (ConsistencyLoss(quantile=0), 0.09 + 1),
        (ConsistencyLoss(threshold=0.2), 0.09 + 1),
        (ConsistencyLoss(threshold=0.95), 0),
    ],
)
def test_eq_4_consistency(loss, expected):
    # In the student's mirrored view, keypoint 0 at (1, 2) is keypoint 1 at (2, 2).
    step = SimpleNamespace(
        model=SimpleNamespace(adapter=ADAPTER),
        pseudo_labels=labels([(1, 2), (3, 3)], score=(0.9, 0.2)),
        student_view=view(MIRROR),
        student_output=output((1, 2, 2, 0.7)),
    )
    assert loss(step).item() == pytest.approx(expected / 32)


def test_eq_4_ignores_keypoints_outside_either_view():
    step = SimpleNamespace(
        model=SimpleNamespace(adapter=ADAPTER),
        pseudo_labels=labels([(1, 2), (4, 3)], valid=(False, True)),
        student_view=view(),
        student_output=torch.ones(1, 2, 4, 4),
    )
    assert ConsistencyLoss(quantile=0)(step) == 0


def test_eq_5_self_mixup():
    # f(x) = x^2 on the images 1 and 3, at ratio 1/4: f(2.5) = 6.25 against 7, and
    # f(1.5) = 2.25 against 3.
    images = torch.tensor([1.0, 3.0]).view(2, 1, 1, 1)
    outputs = images.square().requires_grad_()
    step = SimpleNamespace(
        model=SimpleNamespace(adapter=ADAPTER),
        student_view=SimpleNamespace(images=images),
        student_output=outputs,
        student=torch.square,
    )
    loss = SelfMixupLoss()
    loss.draw = lambda size: (0.25, 1)
    assert loss(step).item() == pytest.approx(0.5 * 0.75**2)
    assert not loss(step).requires_grad  # the target is detached


def test_eq_5_draws_beta_ratios_and_never_the_sample_itself():
    ratios, offsets = zip(*(SelfMixupLoss().draw(4) for _ in range(3000)))
    assert set(offsets) == {1, 2, 3}
    assert stats.kstest(ratios, stats.beta(0.75, 0.75).cdf).pvalue > 0.01
    assert stats.kstest(ratios, "uniform").pvalue < 0.01


def test_eq_7_difficulty_is_the_mean_over_the_labels_in_view():
    model = SimpleNamespace(
        adapter=ADAPTER,
        augment=lambda crops, found: (crops, crops.to_view(found)),
        run=lambda network, images: output((0, 1, 2, 0.6)),
    )
    one_in_view = selection.difficulty(model, None, view(), labels([(1, 2), (9, 9)]))
    assert one_in_view.item() == pytest.approx(0.5 * 0.16 / 16)
    assert selection.difficulty(model, None, view(), labels([(9, 9), (9, 9)])).isinf()


def test_eq_8_9_and_11_selection_minimises_eq_6():
    difficulty = torch.tensor([0.5, 0.1, 0.9, 0.3, 0.7])
    assert easiest(difficulty, 0.4).tolist() == [1, 3]
    assert easiest(difficulty, 0.6).tolist() == [1, 3, 0]
    assert easiest(difficulty, 0.01).tolist() == [1]
    # With the age between the second and third loss, no other choice has a lower Eq. 6.
    choices = torch.cartesian_prod(*[torch.tensor([0.0, 1.0])] * 5)
    best = choices[(choices @ (difficulty - 0.4)).argmin()]
    assert best.nonzero().flatten().tolist() == sorted(easiest(difficulty, 0.4).tolist())


def test_eq_12_self_paced_term():
    model = SimpleNamespace(
        adapter=ADAPTER,
        augment=lambda v, found, turn: (v, v.to_view(found)),
        run=lambda network, images: output((1, 2, 2, 0.7), (0, 0, 3, 0.8)),
    )
    easy = dict(view=view(MIRROR), keypoints=labels([(1, 2), (3, 3)]))
    step = Step(model, None, None, None, {}, easy)
    assert SelfPacedLoss()(step).item() == pytest.approx(0.5 * (0.09 + 0.04) / 32)


def test_heatmaps_are_warped_back_as_torchvision_does_it():
    heatmaps = torch.rand(1, 2, 32, 32)
    crops = view()._replace(images=torch.zeros(1, 3, 128, 128))
    for angle, shear, scale, shift in [(37.0, -21.0, 0.73, (5, -3)), (-58.0, 12.0, 1.27, (-4, 1))]:
        linear = scale * affine.rotation_and_shear(torch.tensor([angle]), torch.tensor([shear]))
        matrix = affine.centred(linear, torch.tensor([shift]), crops.size, crops.size)
        expected = tv_affine(heatmaps, 0, [-each / 4 for each in shift], 1, 0)
        expected = tv_affine(
            tv_affine(expected, -angle, [0, 0], 1 / scale, 0), 0, [0, 0], 1, -shear
        )
        assert torch.equal(warped_back(heatmaps, crops._replace(matrix=matrix), crops), expected)


def test_eq_4_between_warped_heatmaps():
    loss = WarpedConsistencyLoss()
    loss.attach(SimpleNamespace(adapter=ADAPTER))
    step = SimpleNamespace(
        crops=view(),
        teacher_input=view(),
        teacher=lambda _: output((0, 1, 2, 0.9), (1, 3, 3, 0.2)),
        student_view=view(MIRROR),
        student_output=output((1, 2, 2, 0.7)),
    )
    assert loss(step).item() == pytest.approx(0.09 / 32)
