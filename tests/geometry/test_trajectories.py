import numpy as np
import pytest
from scipy.optimize import least_squares

from mmpose_sfda.geometry.motion import Bones, noise_and_acceleration
from mmpose_sfda.geometry.trajectories import gauss_newton_step
from mmpose_sfda.geometry.windows import windows


@pytest.mark.parametrize("seed", range(10))
def test_windows_are_slices_of_the_whole(seed):
    count, margin, step = np.random.default_rng(seed).integers([0, 0, 1], [30, 6, 8]).tolist()
    items = list(range(count))
    expected = [
        (items[max(0, n - margin) : n + step + margin], items[n : n + step])
        for n in range(0, count, step)
    ]
    found = windows(iter(items), margin, step)
    assert [(some, [some[n] for n in own]) for some, own in found] == expected


@pytest.mark.parametrize(("noise", "acceleration"), [(1, 0.05), (1, 1), (3, 2)])
def test_noise_is_told_from_movement(noise, acceleration):
    rng = np.random.default_rng(0)
    joints = rng.normal(0, acceleration, (600, 8, 3)).cumsum(axis=0).cumsum(axis=0)
    joints += rng.normal(0, noise, joints.shape)
    frames = np.r_[:300, 310:610]
    joints[300:] += 1e4
    found = noise_and_acceleration(frames, joints)
    assert found[0] == pytest.approx(noise, rel=0.15)
    assert np.median(found[1]) == pytest.approx(acceleration, rel=0.2)
    assert noise_and_acceleration(frames, joints, most_noise=0.1)[0] == pytest.approx(0.1)


def test_bones_are_measured_in_spite_of_outliers_and_unknown_joints():
    angles = np.linspace(0, 3, 50)
    joints = np.zeros((50, 4, 3))
    joints[:, 1, 2], joints[:, 3] = 300, np.nan
    joints[:, 2] = joints[:, 1] + 250 * np.c_[np.sin(angles), 0 * angles, np.cos(angles)]
    joints[::10, 1] += 500
    ends, lengths, spreads = Bones.of(joints)
    found = {tuple(pair): sizes for pair, *sizes in zip(ends.tolist(), lengths, spreads)}
    assert found.pop((0, 2))[1] > 50
    assert found == {(0, 1): [300, 0], (1, 2): pytest.approx([250, 0], abs=1e-6)}


@pytest.mark.parametrize("seed", range(3))
def test_steps_lead_to_the_least_squares_that_scipy_finds(seed):
    rng = np.random.default_rng(seed)
    aims = rng.normal(0, 0.1, (6, 3, 3)) + 2 * np.eye(3)
    roots, stiffness = rng.normal(0, 0.3, (6, 3, 3, 3)) + 2 * np.eye(3), rng.uniform(0, 5, (4, 3))
    bones = Bones(np.array([[0, 1], [1, 2]]), np.array([2.7, 3]), np.ones(2))
    weights = rng.uniform(0, 3, (6, 2))

    def errors(flat):
        x = flat.reshape(aims.shape)
        parts = (
            roots @ (x - aims)[..., None],
            (x[2:] - 2 * x[1:-1] + x[:-2]) * np.sqrt(stiffness)[..., None],
            (np.linalg.norm(x[:, :2] - x[:, 1:], axis=-1) - bones.lengths) * np.sqrt(weights),
        )
        return np.concatenate([part.ravel() for part in parts])

    joints, information = aims, roots.mT @ roots
    for _ in range(6):
        pull = (information @ (aims - joints)[..., None])[..., 0]
        joints = joints + gauss_newton_step(joints, information, pull, stiffness, bones, weights)
    np.testing.assert_allclose(joints.ravel(), least_squares(errors, aims.ravel()).x, atol=1e-4)
