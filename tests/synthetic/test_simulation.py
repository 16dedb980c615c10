"""The poses and detections that the 3D networks train on."""

import numpy as np
import pytest
import torch

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.rig.simulated_detector import Detector
from mmpose_sfda.skeletons.humans import BODY25, SHELF14
from mmpose_sfda.skeletons.names import mirror_order
from mmpose_sfda.synthetic.bodies import HUMAN
from mmpose_sfda.synthetic.scenes import crowd, ring_rig
from mmpose_sfda.synthetic.variety import confident, generated, limbs, varied

NAMES, NONE = BODY25.keypoints, np.zeros((0, 25, 3))
PERFECT = dict(
    error=(1e-6, 1e-6), hidden=0, misplaced=0, swapped=0, mistaken=0, false_people=0, fewer_views=0
)


def length(poses, first, second):
    return np.linalg.norm(poses[:, NAMES.index(first)] - poses[:, NAMES.index(second)], axis=-1)


def test_twins_are_found_in_any_spelling():
    assert mirror_order(["nose", "LWrist", "hind_r", "Right Wrist", "left_ear"]) == [0, 3, 2, 1, 4]


def test_the_generator_takes_the_size_and_floor_of_the_real_poses():
    rng = np.random.default_rng(0)
    real = generated(NAMES, 300, NONE, rng) * 0.5 + [0, 0, -700]
    made = generated(NAMES, 300, real, rng)
    assert np.median(length(made, "left_hip", "left_knee")) == pytest.approx(210, rel=0.05)
    assert np.median(made[..., 2].min(axis=1)) == pytest.approx(-685, abs=25)
    assert generated([f"keypoint_{n}" for n in range(25)], 5, NONE, rng) is None


def test_variety_bends_the_limbs_that_it_finds_and_keeps_their_length():
    rng = np.random.default_rng(0)
    poses = generated(NAMES, 200, NONE, rng)
    parents, carries = limbs(poses)
    wrist, elbow = NAMES.index("left_wrist"), NAMES.index("left_elbow")
    assert parents[wrist] == elbow and np.flatnonzero(carries[elbow]).tolist() == [elbow, wrist]
    made = varied(np.concatenate([poses[:1]] * 400 + [poses]), 600, range(25), rng)
    same = np.isclose(*(length(p, "left_elbow", "left_wrist") for p in (made, poses[:1])))
    assert same.mean() > 0.6 and made[same, wrist].std(axis=0).min() > 20


def test_confidence_is_relative_to_the_take():
    scores = np.array([[0.8, 0.8, 0.8, 0.1], [0.8, 0.8, 0.8, 0.8], [0.8, 0.1, 0.1, 0]])
    for scale in (1, 0.1):
        kept = confident(np.ones((3, 4, 3)), scores * scale)
        assert np.isnan(kept[..., 0]).tolist() == [[False, False, False, True], [False] * 4]


@pytest.mark.parametrize("fault", [None, "swapped", "false_people", "fewer_views", "hidden"])
def test_each_fault_of_the_detector(fault):
    rig, rng = ring_rig(4, (640, 480), radius=7000), np.random.default_rng(0)
    poses = np.stack([crowd(HUMAN, 3, 900, rng) for _ in range(50)])
    poses = torch.tensor(poses[:, :, HUMAN.indices(SHELF14.keypoints)]).float()
    poses[:, 2] = torch.nan
    mirror, cameras = mirror_order(SHELF14.keypoints), Camera.stack([rig.cameras] * 50)
    found = Detector(**PERFECT | ({fault: 1} if fault else {}))(cameras, poses, mirror)
    truth = rig.project(poses[:, :2])[0].transpose(1, 2)
    real, seen = found[:, :, :2, :, :2], found[:, :, :2, :, 2] > 0
    right, twin = (((real - t).norm(dim=-1) < 0.1)[seen] for t in (truth, truth[..., mirror, :]))
    assert found.isfinite().all() and found[:, :, 2].any() == (fault == "false_people")
    assert right.all() == (fault not in ("swapped", "hidden"))
    assert (right | twin).all() == (fault != "hidden")
    assert seen.any(dim=-1).sum(dim=1).min() == (2 if fault == "fewer_views" else 4)


def test_the_views_that_keep_a_body_are_among_those_that_show_it():
    cameras = ring_rig(5, (640, 480), radius=7000).cameras
    cameras.principal[[0, 2, 3]] += 2000  # these look elsewhere
    poses = torch.tensor(HUMAN.poses(200, np.random.default_rng(0))).float()[None]
    found = Detector(**PERFECT | dict(fewer_views=1))(
        Camera.stack([cameras]), poses, mirror_order(HUMAN.joints)
    )
    assert (found[0, [1, 4], :, :, 2] > 0).any(dim=-1).all()
