import numpy as np
import pytest

from mmpose_sfda.geometry.smoothing import smoothed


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
