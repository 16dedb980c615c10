"""The verdict on a rig, from poses in memory and with no synchronisation to mend them first."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from mmpose_sfda.apis import rig_check, rig_predict
from mmpose_sfda.apis.rig_cameras import Recording
from mmpose_sfda.apis.rig_checking import check_recording
from mmpose_sfda.apis.rig_loading import RigOptions
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.cameras import Camera, Rig
from mmpose_sfda.io.calibration import Calibration
from mmpose_sfda.io.poses2d import Poses2D
from mmpose_sfda.multiview.bodies import find_bodies
from mmpose_sfda.multiview.rooms import seen_space
from mmpose_sfda.rig.diagnosis.evidence import gather
from mmpose_sfda.rig.diagnosis.sample import FRAMES, Sample
from mmpose_sfda.skeletons.humans import OPENPOSE18
from mmpose_sfda.skeletons.layout import Layout
from mmpose_sfda.skeletons.names import mirror_order
from tests.rigs import DISTORTION, MATRIX, SIZE, Stage, read_poses3d, stage, write_openpose

STAGE = stage()
TWINS = mirror_order(OPENPOSE18.keypoints)


def loaded(rig, views, layout=OPENPOSE18):
    cameras = [Camera.of(MATRIX, *each, SIZE, DISTORTION) for each in rig.cameras]
    own = Rig.of(dict(zip("abcdefgh", cameras[: len(views)])))
    sources = {
        name: Poses2D.of_frames(Path(name), dict(enumerate(frames)), layout)
        for name, frames in zip(own.names, views)
    }
    recording = Recording(Calibration(own, "test", "mm", "z", True), own, True, sources)
    return recording, RigOptions().unsynchronised(recording, Path())


def checked(rig=STAGE, views=None, layout=OPENPOSE18, height=None):
    return check_recording(*loaded(rig, views or STAGE.detections(), layout), height)


def spoiled(change, frames=slice(None), count=4):
    """The detections of `count` cameras, with camera b's (F, P, K, 3) poses changed."""
    views = STAGE.detections()[:count]
    own = np.array(views[1])
    own[frames] = change(own.copy())[frames]
    views[1] = [poses[poses[..., 2].any(axis=1)] for poses in own]
    return views


def noise(spread):
    return np.random.default_rng(1).normal(0, spread, (60, 2, 18, 3)) * (1, 1, 0)


def turned(rig, degrees):
    turn = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    return rig.changed(lambda r, t: (r @ turn.T, t))


SPOILERS = {
    "mirrored": (lambda p: (p * (-1, 1, 1) + (639, 0, 0))[:, :, TWINS], slice(None), "mirrored"),
    "dropped": (lambda p: np.roll(p, -6, axis=0), slice(35, 54), "6 frame(s) earlier"),
    "nudged": (lambda p: p + np.array([0, 4, 0]), slice(None), "to one side"),
    "knocked": (lambda p: p + np.array([9, 9, 0]), slice(20, 32), "frame 20 to 31"),
    "zoomed": (lambda p: p + 0.06 * (p - (320, 240, 0)) * (1, 1, 0), slice(None), "camera b"),
    "covered": (
        lambda p: 0 * p,
        slice(10, 25),
        "frame 10 to 24: camera b has no confident 2d pose",
    ),
    "unsure": (lambda p: p * (1, 1, 0.2), slice(None), "no confident 2d pose"),
    "jittery": (lambda p: p + noise(5), slice(None), "jitter"),
    "sides": (lambda p: p[:, :, TWINS], slice(None), "left and right"),
    "wrists": (lambda p: p[:, :, [0, 1, 2, 3, 7, 5, 6, 4, *range(8, 18)]], slice(None), "_wrist"),
}


@pytest.mark.parametrize("name", SPOILERS)
def test_one_spoiled_camera_alone_is_blamed(name):
    change, frames, words = SPOILERS[name]
    found = checked(views=spoiled(change, frames))
    [fault] = found.faults
    assert fault.cameras == ("b",) and words in fault.message.lower() and not found.passed


@pytest.mark.parametrize("count", [2, 3, 4])
def test_any_number_of_sound_cameras_pass_and_a_turned_one_fails(count):
    views = STAGE.detections(seed=count)[:count]
    assert checked(views=views).faults == []
    pitch = Rotation.from_euler("x", 0.6, degrees=True).as_matrix()
    [fault] = checked(STAGE.changed(lambda r, t: (pitch @ r, pitch @ t), [1]), views).faults
    assert fault.cameras == (("a", "b") if count == 2 else ("b",))


def test_a_bystander_and_a_camera_that_stops_early_are_no_fault():
    views = STAGE.detections()[:3]
    bystander = views[0][0][:1] * (0.3, 0.3, 1)
    views[0] = [np.concatenate([poses, bystander]) for poses in views[0]]
    assert checked(views=[*views[:2], views[2][:45]]).passed
    assert not checked(views=[*views[:2], views[2][:25]]).passed


def test_an_animals_views_may_agree_less_than_a_persons():
    views = spoiled(lambda p: p + noise(7)[:1, :1])  # each keypoint is always a little off
    assert checked(views=views, layout=Layout.numbered(18)).passed
    assert not checked(views=views).passed


@pytest.mark.parametrize("count", [2, 4])
def test_residuals_have_the_spread_of_the_noise_with_any_number_of_cameras(count):
    """Two cameras show one dimension of it, and more show both."""
    rng, joints = np.random.default_rng(count), STAGE.joints[:, :1].copy()
    views = []
    for rotation, translation in STAGE.cameras[:count]:
        turn = cv2.Rodrigues(rotation)[0]
        xy = cv2.projectPoints(joints.reshape(-1, 3), turn, translation, MATRIX, DISTORTION)[0]
        xy = xy.reshape(60, 1, 18, 2) + rng.normal(0, 1, (60, 1, 18, 2))
        views.append(list(np.concatenate([xy, np.ones((60, 1, 18, 1))], axis=-1)))
    recording, poses = loaded(STAGE, views)
    sample = Sample.of(recording.rig, poses)
    evidence = gather(sample, sample.poses(), find_bodies(sample.cameras, sample.poses()))
    squares = (evidence.residuals / evidence.pixel[..., None, None]).square().sum(dim=-1)
    assert float(squares.mean()) == pytest.approx(min(count - 1, 2), rel=0.15)


def test_a_long_recording_costs_no_more_frames():
    recording, poses = loaded(STAGE, [frames * 200 for frames in STAGE.detections()[:2]])
    read, asked = poses.read_camera, []
    poses.read_camera = lambda view, frames: asked.extend(frames) or read(view, frames)
    assert check_recording(recording, poses).passed and len(asked) <= 2 * 7 * FRAMES


@pytest.mark.parametrize("scale", [0.4, 1.6])
def test_the_scale_is_judged_by_peoples_height(scale):
    found = checked(STAGE.scaled(scale))
    # The generator's ankles are 60 mm over the floor, and its head's top 1740 mm.
    assert found.height == pytest.approx(1740 * scale, rel=0.06)
    [fault] = found.faults
    assert "scale seems wrong" in fault.message and "--units" not in fault.message
    assert checked(STAGE.scaled(scale), height=1.74 * scale).passed
    assert not checked(STAGE.scaled(scale), height=1.45 * scale).passed


def test_a_height_in_another_unit_is_refused(tmp_path):
    with pytest.raises(InputError, match="in metres"):
        rig_check(STAGE.write_toml(tmp_path / "a.toml"), out=tmp_path / "out", height=175)


def test_a_tilted_world_fails_and_its_poses_are_levelled(tmp_path):
    joints = STAGE.joints.copy()
    joints[..., 2] += 70 - joints[..., [10, 13], 2].min(axis=-1, keepdims=True)
    views = Stage(STAGE.cameras, joints).detections()[:3]
    rig = turned(STAGE, [20, -15, 0])
    [fault] = checked(rig, views).faults
    assert fault.kind == "tilted"
    given = rig.write_toml(tmp_path / "a.toml"), write_openpose(tmp_path / "in", views)
    assert rig_predict(*given, tmp_path / "out")["faults"][0]["message"] == fault.message
    heights = np.sort(read_poses3d(tmp_path / "out")[1][..., 2], axis=1)
    assert np.nanmedian(np.abs(heights - np.sort(joints[..., 2], axis=1))) < 25


@pytest.mark.parametrize("degrees", [25, 90])
def test_people_who_lean_or_lie_are_no_tilt(degrees):
    turn = Rotation.from_euler("y", degrees, degrees=True).as_matrix()
    middle = np.array([0, 0, 900])
    leaning = Stage(STAGE.cameras, (STAGE.joints - middle) @ turn.T + middle)
    assert checked(leaning, leaning.detections()).faults == []


def test_a_copied_camera_fails_without_any_poses(tmp_path):
    rig = Stage([*STAGE.cameras[:3], STAGE.cameras[1]], STAGE.joints)
    [fault] = rig_check(rig.write_toml(tmp_path / "a.toml"), out=tmp_path / "out")["faults"]
    assert (fault["kind"], fault["cameras"]) == ("twins", ["cam_02", "cam_04"])


def test_long_lenses_share_a_space_of_their_field_of_view():
    """Each sees a square of 3 mm round the origin, from 100 or 400 mm away."""
    cameras = [
        Camera.of(
            [[200 * far, 0, 300], [0, 200 * far, 300], [0, 0, 1]],
            Rotation.from_euler("y", angle, degrees=True).as_matrix(),
            [0.2, 0, far],
            (600, 600),
        )
        for angle, far in [(-30, 100), (30, 400)]
    ]
    points = seen_space(Camera.stack(cameras))[0]
    extent = points.amax(dim=0) - points.amin(dim=0)
    expected = torch.tensor([3 / np.cos(np.pi / 6), 3, 3 / np.sin(np.pi / 6)]).float()
    torch.testing.assert_close(extent, expected, rtol=0, atol=0.8)  # 2.5 voxels
