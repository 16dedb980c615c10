import numpy as np
import pytest

from mmpose_sfda.geometry.smoothing import smoothed, steadied


@pytest.mark.parametrize("seed", range(5))
def test_it_is_a_weighted_parabola(seed):
    rng, times = np.random.default_rng(seed), np.arange(-6, 7) / 2
    joints, scores = rng.normal(5000, 10, (13, 4, 3)), rng.uniform(0.3, 1, (13, 4))
    joints[rng.integers(13), 1] = np.nan
    for joint, found in enumerate(smoothed(times, joints, scores)):
        known = np.isfinite(joints[:, joint, 0])
        weights = scores[known, joint] * np.exp(-(times[known] ** 2) / 4)
        expected = np.polyfit(times[known], joints[known, joint], 2, w=weights)[-1]
        np.testing.assert_allclose(found, expected, atol=0.5)


def test_a_lone_frame_stays_and_a_steady_move_does_not_lag_at_the_end():
    times = np.arange(-6, 1) / 2
    joints = (4000 + 40 * times)[:, None, None] * np.ones(3)
    assert smoothed(times[-1:], joints[-1:], np.ones((1, 1))) == pytest.approx(4000, abs=0.01)
    assert smoothed(times, joints, np.ones((7, 1))) == pytest.approx(4000, abs=3)  # a mean: 25 off


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize(("period", "most"), [(6, 1.05), (12, 1), (60, 0.5)])
def test_steadying_takes_out_noise_and_leaves_quick_movement(axes, period, most):
    true = np.zeros((240, 2, axes))
    true[:, 0, 0], true[:, 1, 1] = 15 * np.sin(2 * np.pi * np.arange(240) / period), 100
    noisy = true + np.random.default_rng(period).normal(0, 0.5, true.shape)
    found = steadied(noisy, np.full((240, 2), 0.8))
    assert np.std((found - true)[:, 0]) < most * np.std((noisy - true)[:, 0])


def test_steadying_is_the_same_at_any_place_scale_and_length(monkeypatch):
    rng = np.random.default_rng(0)
    joints, scores = rng.normal(size=(300, 3, 2)) + 40 * np.eye(3, 2), rng.random((300, 3))
    joints[5:9, 1] = np.nan
    found = steadied(joints, scores)
    assert np.array_equal(np.isnan(found), np.isnan(joints))
    np.testing.assert_allclose(steadied(7 * joints + 900, scores), 7 * found + 900, atol=1e-4)
    monkeypatch.setattr("mmpose_sfda.geometry.smoothing._POINTS_AT_ONCE", 1)
    np.testing.assert_allclose(steadied(joints, scores), found, atol=1e-6)


def test_a_stray_frame_is_put_back_unless_the_model_is_sure_of_it():
    walk = np.arange(21.0)[:, None, None] + [[0, 0], [0, 50]]
    walk[10, 0, 0] += 20
    assert steadied(walk, np.full((21, 2), 0.3))[10, 0, 0] == pytest.approx(10, abs=0.5)
    assert steadied(walk, np.ones((21, 2)))[10, 0, 0] == pytest.approx(30, abs=1)
