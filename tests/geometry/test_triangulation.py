import cv2
import numpy as np
import pytest
import torch

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.geometry.tracking import Tracker
from mmpose_sfda.multiview.bodies import find_bodies
from mmpose_sfda.synthetic.bodies import HUMAN
from mmpose_sfda.synthetic.scenes import crowd, ring_rig
from tests.rigs import MATRIX, SIZE


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("lens", ["plain", "rational", "fisheye"])
def test_a_lens_projects_as_in_opencv_and_rays_lead_back(lens, seed):
    rng = np.random.default_rng(seed)
    spread = dict(plain=[0.2, 0.05, 0.003, 0.003, 0.01], fisheye=[0.05, 0.01, 0.003, 0.001])
    terms = (
        rng.uniform(-1, 1, 8)[
            : len(scales := spread.get(lens, [*spread["plain"], 0.1, 0.02, 0.01]))
        ]
        * scales
    )
    reach = 2.5 if lens == "fisheye" else 0.55
    points = np.c_[rng.uniform(-reach, reach, (200, 2)), np.ones(200)] * 3000
    project = cv2.fisheye.projectPoints if lens == "fisheye" else cv2.projectPoints
    expected = project(points[None], np.zeros(3), np.zeros(3), MATRIX, terms)[0].reshape(-1, 2)
    camera = Camera.of(MATRIX, np.eye(3), np.zeros(3), SIZE, terms, lens == "fisheye")
    np.testing.assert_allclose(camera.project(torch.tensor(points).float())[0], expected, atol=0.01)
    directions = points / np.linalg.norm(points, axis=1, keepdims=True)
    np.testing.assert_allclose(camera.rays(torch.tensor(expected).float()), directions, atol=1e-5)


def test_a_pixel_that_the_lens_cannot_reach_has_no_ray():
    camera = Camera.of(MATRIX, np.eye(3), np.zeros(3), SIZE, [-0.3])
    assert camera.rays(torch.tensor([[2000.0, 238]])).isnan().all()


def scene(views, people, seed):
    rig = ring_rig(views, SIZE, radius=7000)
    truth = torch.tensor(crowd(HUMAN, people, 1500, np.random.default_rng(seed))).float()
    xy = rig.project(truth)[0].transpose(0, 1)
    return rig.cameras, truth, torch.cat([xy, torch.ones_like(xy[..., :1])], dim=-1)[None]


@pytest.mark.parametrize(("views", "people"), [(2, 1), (2, 3), (3, 4), (5, 4), (12, 2)])
@pytest.mark.parametrize("scale", [1e-3, 1.0, 1e3])
def test_exact_poses_give_exact_joints_at_any_scale(views, people, scale):
    cameras, truth, poses = scene(views, people, seed=views)
    for view in range(views):
        poses[0, view] = poses[0, view, torch.randperm(people)]
    found = find_bodies(cameras._replace(translation=cameras.translation * scale), poses).joints
    off = (found[:, None] / scale - truth).norm(dim=-1).amax(dim=-1)
    assert len(found) == people and off.amin(dim=0).max() < 1


def test_a_wrong_view_is_outvoted_and_a_lone_one_gives_no_joint():
    cameras, truth, poses = scene(4, 1, seed=0)
    poses[0, 0, 0, 3, :2] += 80
    poses[0, 1:, 0, 5, 2] = 0
    found = find_bodies(cameras, poses)
    assert (found.joints[0, 3] - truth[0, 3]).norm() < 2 and found.scores[0, 3] == 0.75
    assert found.joints[0, 5].isnan().all() and found.scores[0, 5] == 0


def test_a_body_that_two_pairs_of_cameras_place_apart_is_still_one():
    cameras, truth, poses = scene(4, 1, seed=0)
    poses[0, 2:, ..., 1] += 11  # about 140 mm
    found = find_bodies(cameras, poses)
    assert len(found.joints) == 1 and (found.poses[..., 2] > 0).all()
    assert (found.joints[0] - truth[0]).norm(dim=-1).nanmedian() < 160


def test_nobody_gives_nothing():
    cameras, _, poses = scene(3, 2, seed=0)
    assert find_bodies(cameras, 0 * poses).joints.shape == (0, poses.shape[3], 3)


def test_ids_survive_a_short_absence_but_not_a_long_one():
    body, tracker = np.array([[0.0, 0], [0, 10]]), Tracker(memory=3)
    assert tracker(0, np.stack([body, body + 50])) == [0, 1]
    assert tracker(1, np.stack([body + 51, body + 200])) == [1, 2]
    assert tracker(3, np.stack([body + 1])) == [0]
    assert tracker(9, np.stack([body + 1])) == [3]
