"""`rig calibrate`, on takes that OpenCV projected through known cameras."""

import json

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from mmpose_sfda.apis import rig_calibrate, rig_predict
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.cameras import Rig
from mmpose_sfda.geometry.clocks import Clock
from mmpose_sfda.io.calibrated_rig import read_clocks, write_calibrated_rig
from mmpose_sfda.io.calibration import read_calibration
from mmpose_sfda.io.camera_names import short_names
from mmpose_sfda.multiview.calibration.world import floor_of, stature
from mmpose_sfda_cli.main import main
from tests.motion import NAMES, SIZE, Scene, wandering
from tests.rigs import write_deeplabcut

FRAMES = np.arange(130)
TALL = (2 * 420 + 2 * 410 + 530) / (2 * 0.245 + 2 * 0.246 + 0.288)  # by the generator's bones


def take(folder, scene, moments, names=NAMES):
    for view, own in enumerate(moments):
        frames = dict(enumerate(scene.film(view, own)))
        write_deeplabcut(folder / f"in/walk_cam{view + 1}.csv", frames, names)
    return folder / "in"


def turned(found, truth):
    """(V,) in degrees: each camera's error, once the first camera is put right."""
    first, second = (each.rotation.double().numpy() for each in (found, truth))
    between = first @ first[0].T @ (second @ second[0].T).mT
    return np.rad2deg(Rotation.from_matrix(between).magnitude())


def test_people_alone_give_the_cameras_their_clocks_and_their_world(tmp_path, capsys):
    scene = Scene.of(3, seed=1)
    scene.rig.cameras.distortion[2, 0] = -0.25
    folder, out = take(tmp_path, scene, [FRAMES, FRAMES + 45, FRAMES - 20.5]), tmp_path / "out"
    size, height = "{}x{}".format(*SIZE), str(TALL / 1000)
    main(
        [
            "rig",
            "calibrate",
            str(folder),
            "--out",
            str(out),
            "--image-size",
            size,
            "--height",
            height,
        ]
    )
    assert "The up axis comes from the people's feet" in capsys.readouterr().out
    rig, truth = read_calibration(out / "calibration.toml").rig, scene.rig.cameras
    found, summary = rig.cameras, json.loads((out / "summary.json").read_text())
    assert rig.names == ("cam1", "cam2", "cam3") and turned(found, truth).max() < 0.7
    offsets = [clock.offset for clock in read_clocks(out / "calibration.toml").values()]
    np.testing.assert_allclose(offsets, [0, -45, 20.5], atol=0.15)
    np.testing.assert_allclose(found.focal, truth.focal, rtol=0.02)
    assert not found.distortion[:2].any() and found.distortion[2, 0] == pytest.approx(
        -0.25, abs=0.04
    )
    np.testing.assert_allclose(torch.pdist(found.position), torch.pdist(truth.position), rtol=0.02)
    np.testing.assert_allclose(found.position[:, 2], truth.position[:, 2], atol=100)
    for camera, ours, theirs in zip(summary["cameras"].values(), found.focal, truth.focal):
        assert abs(ours[0] / theirs[0] - 1) < 2 * camera["focal_error"] < 0.06
    result = rig_predict(summary["calibration"], folder, tmp_path / "poses", fps=30)
    assert (
        "cam2 shows each moment 45 frame(s) earlier (as the calibration says)"
        in result["inputs"][-2]
    )


def test_a_given_calibration_is_mended_in_its_own_world(tmp_path):
    scene = Scene.of(3, people=1, seed=2)
    truth = scene.rig.cameras
    wrong = truth._replace(
        rotation=truth.rotation[[0, 0, 2]], translation=truth.translation[[0, 2, 2]]
    )
    write_calibrated_rig(
        given := tmp_path / "a.toml", Rig(scene.rig.names, wrong), [Clock()] * 3, 0
    )
    folder = take(tmp_path, scene, [FRAMES] * 3)
    summary = rig_calibrate(folder, tmp_path / "out", calibration=given, intrinsics=given)
    found = read_calibration(summary["calibration"]).rig.cameras
    assert (found.position - truth.position).norm(dim=1).max() < 30
    assert torch.equal(found.focal, truth.focal) and turned(found, truth).max() < 0.2
    assert [each["offset"] for each in summary["cameras"].values()] == [0, 0, 0]


@pytest.mark.parametrize("kind", ["at rest", "another take"])
def test_footage_that_cannot_determine_the_rig_is_refused(kind, tmp_path):
    scene = Scene.of(2, people=1, seed=3)
    folder = take(tmp_path, scene, [FRAMES[:60] * (kind != "at rest")] * 2)
    if kind == "another take":
        scene.joints = wandering(1, 100, scene.rng)
        take(tmp_path, scene, [FRAMES[:60]])
    with pytest.raises(InputError, match="does not determine the rig"):
        rig_calibrate(folder, tmp_path / "out", image_size=SIZE)
    assert not (tmp_path / "out").exists()


def test_bad_input_is_named(tmp_path):
    folder = take(tmp_path, Scene.of(2), [FRAMES[:5]] * 2)
    for options, cause in [
        ({}, "--image-size"),
        (dict(height=175), "in metres"),
        (dict(height=float("nan")), "in metres"),
        (dict(units="m"), "describe --calibration"),
        (dict(offsets={"cam9": 1}), "no camera cam9"),
        (dict(image_size=SIZE), "No two cameras"),
    ]:
        with pytest.raises(InputError, match=cause):
            rig_calibrate(folder, tmp_path / "out", **options)
    (folder / "walk_cam2.csv").unlink()
    with pytest.raises(InputError, match="input of 1 camera"):
        rig_calibrate(folder, tmp_path / "out", image_size=SIZE)


def test_cameras_are_named_by_what_tells_their_files_apart():
    assert short_names(["cam01_json", "cam02_json"]) == ["cam01", "cam02"]
    assert short_names(["fly4_Cam-A_rot", "fly4_Cam-B_rot"]) == ["Cam-A", "Cam-B"]
    assert short_names(["m_back_x", "m_top_x"]) == ["back", "top"]
    assert short_names(["left", "left_top"]) == ["left", "left_top"]


def test_the_floor_and_a_persons_height_are_found_in_any_world():
    rng = np.random.default_rng(0)
    joints = wandering(2, 600, rng)(np.arange(0, 600, 4)).reshape(-1, len(NAMES), 3)
    for turn in Rotation.random(3, rng).as_matrix():
        moved = (joints + rng.normal(0, 10, joints.shape)) @ turn.T * 0.01
        tall = stature(moved, NAMES)
        up, floor = floor_of(moved, NAMES, tall)
        assert tall == pytest.approx(TALL * 0.01, rel=0.01) and abs(floor) < 0.2
        assert np.rad2deg(np.arccos(up @ turn[:, 2])) < 0.5
