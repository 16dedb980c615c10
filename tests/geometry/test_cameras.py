import json

import cv2
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry import voxels
from mmpose_sfda.geometry.cameras import Camera, Rig
from mmpose_sfda.geometry.voxels import Grid
from mmpose_sfda.io.calibration import read_panoptic_rig, read_voxelpose_rig

MATRIX = np.array([[900.0, 0, 330], [0, 910, 250], [0, 0, 1]])


def opencv(points, rotation, translation, matrix, distortion):
    """The files round their rotations, and Rodrigues would mend that: so rotate here."""
    seen = points @ np.array(rotation, float).T + np.ravel(translation)
    arrays = (np.array(each, float) for each in (matrix, distortion))
    return cv2.projectPoints(seen, np.zeros(3), np.zeros(3), *arrays)[0][:, 0]


def room_points(center):
    return np.random.default_rng(0).uniform(-1, 1, (3000, 3)) * (4000, 4000, 1000) + center


def check_rig(rig, points, expected):
    pixels, shown = rig.project(torch.tensor(points).float())
    for view in range(len(rig)):
        on_image = shown[view].numpy()
        assert on_image.sum() > 100
        error = np.linalg.norm(pixels[view].numpy() - expected[view], axis=1)
        assert error[on_image].max() < 0.01


@pytest.mark.parametrize("seed", range(10))
def test_projection_agrees_with_opencv(seed):
    rng = np.random.default_rng(seed)
    turns = Rotation.from_rotvec(rng.normal(0, 1, (3, 3))).as_matrix()
    arguments = [
        (turn, [*rng.normal(0, 300, 2), 9000], MATRIX, rng.normal(0, (0.1, 0.05, 0.01, 0.01, 0.01)))
        for turn in turns
    ]
    cameras = {
        str(view): Camera.of(matrix, turn, shift, (640 + 100 * view, 480), distortion)
        for view, (turn, shift, matrix, distortion) in enumerate(arguments)
    }
    points = room_points(0)
    check_rig(Rig.of(cameras), points, [opencv(points, *each) for each in arguments])


@pytest.mark.parametrize(
    ("name", "size", "center"),
    [
        ("shelf/calibration_shelf.json", (1032, 776), (450, -320, 800)),
        ("formats/mmpose/campus/calibration_campus.json", (360, 288), (3000, 4500, 1000)),
    ],
)
def test_real_voxelpose_calibrations(real_data, name, size, center):
    points, expected = room_points(center), []
    for c in json.loads((real_data / name).read_text()).values():
        matrix = [[c["fx"], 0, c["cx"]], [0, c["fy"], c["cy"]], [0, 0, 1]]
        distortion = np.r_[np.ravel(c["k"])[:2], np.ravel(c["p"]), c["k"][2]]
        expected.append(opencv(points - np.ravel(c["T"]), c["R"], np.zeros(3), matrix, distortion))
    check_rig(read_voxelpose_rig(real_data / name, size), points, expected)


def test_real_panoptic_calibration(real_data):
    path = real_data / "formats/mmpose/panoptic_body3d/160906_band1/calibration_160906_band1.json"
    points = room_points((0, -500, 800)) * (0.4, 0.4, 1)
    theirs = points[:, [0, 2, 1]] * (0.1, -0.1, 0.1)
    cameras = [c for c in json.loads(path.read_text())["cameras"] if c["type"] == "hd"]
    expected = [opencv(theirs, c["R"], c["t"], c["K"], c["distCoef"]) for c in cameras]
    assert len(expected) == 31
    check_rig(read_panoptic_rig(path), points, expected)


def test_projection_is_differentiable_in_points_and_cameras():
    camera = Camera.of(MATRIX, np.eye(3), (1, 2, 30), (640, 480), (0.1, 0.02, 0.01, 0.03, 0.01))
    inputs = [each.double().requires_grad_() for each in (torch.randn(4, 3), *camera[:5])]
    assert torch.autograd.gradcheck(lambda p, *f: Camera(*f, *camera[5:]).project(p)[0], inputs)


def test_points_behind_a_camera_and_missing_views_do_not_vote():
    ahead, about = (
        Camera.of(MATRIX, np.diag(d), (0, 0, 0), (640, 480)) for d in ([1, 1, 1], [-1, 1, -1])
    )
    rig = Rig.of(dict(a=ahead, b=about, c=ahead))
    pixels, shown = rig.project(
        torch.tensor([[0.0, 0, 1000], [0, 0, -1000], [0, 0, 0], [9e3, 0, 9]])
    )
    assert shown[:2].tolist() == [[True, False, False, False], [False, True, False, False]]
    heatmaps = torch.tensor([0.2, 0.9, 0.6]).view(1, 3, 1, 1, 1).expand(1, 3, 1, 480, 640)
    grid = voxels.sampling_grid(pixels, shown, (640, 480))[None]
    present = torch.tensor([[True, True, True]])
    assert voxels.lift(heatmaps, grid, present)[0, 0].tolist() == pytest.approx([0.4, 0.9, 0, 0])
    present[0, 2] = False
    lifted = voxels.lift(heatmaps * present[..., None, None, None], grid, present)
    assert lifted[0, 0].tolist() == pytest.approx([0.2, 0.9, 0, 0])


@pytest.mark.parametrize("seed", range(5))
def test_a_blob_is_found_again(seed):
    torch.manual_seed(seed)
    grid = Grid((4000, 3000, 2000), (41, 31, 21), (500, -300, 900))
    centre = torch.tensor(grid.center) + torch.rand(3) * 600 - 300
    volume = grid.blobs(torch.stack([centre, torch.full((3,), torch.nan)])[None], 150)
    places, scores = grid.peaks(volume, 2)
    assert (places[0, 0] - centre).abs().max() <= 50 and scores[0, 1] < 1e-6
    torch.testing.assert_close(
        grid.soft_argmax(volume.clamp(min=1e-30).log())[0], centre, atol=0.5, rtol=0
    )


def test_a_damaged_calibration_is_named(layouts, tmp_path):
    text = (layouts.root / "Shelf/calibration_shelf.json").read_text()
    for key, value in [("R", np.ones((3, 3)).tolist()), ("fx", -1), ("T", [0, None, 0]), ("k", [])]:
        cameras = json.loads(text)
        cameras["1"][key] = value
        (tmp_path / "bad.json").write_text(json.dumps(cameras))
        with pytest.raises(InputError, match=r"bad\.json"):
            read_voxelpose_rig(tmp_path / "bad.json", (1032, 776))
    with pytest.raises(InputError, match="at least 2 different ones of: 0, 1, 2, 3, 4"):
        read_voxelpose_rig(layouts.root / "Shelf/calibration_shelf.json", (1032, 776), ["0"])
