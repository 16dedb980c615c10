import pytest
import torch

from mmpose_sfda.adaptation.health import Health, estimated_gain, health, objection
from mmpose_sfda.geometry.views import Keypoints

SOURCE = Health(agreement=0.6, fidelity=0.8, spread=2.0, confidence=0.5)


def look(xs, score=0.5):
    """Two crops with two keypoints each, all on one line."""
    x = torch.tensor(xs, dtype=torch.float32)
    return Keypoints(torch.stack([x, 0 * x], dim=-1), torch.ones(2, 2) * score, x > -1)


def test_a_hand_worked_case_in_which_an_unseen_keypoint_does_not_count():
    looks = [look([[0, 0], [20, 0]]), look([[1, 50], [40, 50]]), look([[0, 90], [21, 90]])]
    reference = look([[0, 7], [30, 7]], torch.tensor([1.0, 0]))
    found = health(looks, reference, torch.zeros(2, 2), torch.full((2,), 5.0))
    assert found == pytest.approx(Health((1 + 1 / 3) / 2, 0.5, (0 + 4) / 2, 0.5))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (dict(confidence=0.1), "lost its confidence"),
        (dict(spread=0.5), "one pose"),
        (dict(fidelity=0.7), "drifted"),
        (dict(agreement=0.61), "too small"),
        (dict(agreement=0.65, fidelity=0.76), "too small"),
    ],
)
def test_each_objection(change, reason):
    better = SOURCE._replace(agreement=0.9)
    assert objection(better, SOURCE) is None
    assert reason in objection(better._replace(**change), SOURCE)


def test_labels_may_lead_a_model_away():
    assert objection(SOURCE._replace(agreement=0.7, fidelity=0.3), SOURCE, has_labels=True) is None


def test_the_estimate_is_linear_in_small_gains_and_levels_off():
    source = Health(0.4, 0.4, 2, 0.5)
    assert estimated_gain(source._replace(fidelity=0.42), source) == pytest.approx(1.4, abs=0.01)
    assert estimated_gain(Health(1, 1, 2, 0.5), source) == pytest.approx(27, abs=0.2)


def test_labels_may_steady_a_model_on_one_clip_but_not_collapse_it():
    steadier = SOURCE._replace(agreement=0.75, spread=0.9)
    assert objection(steadier, SOURCE, has_labels=True) is None
    assert "one pose" in objection(steadier, SOURCE)
    assert "one pose" in objection(steadier._replace(spread=0.4), SOURCE, has_labels=True)
