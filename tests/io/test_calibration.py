import json

import cv2
import numpy as np
import pytest
import torch

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.calibration import read_calibration, read_panoptic_rig
from mmpose_sfda.io.calibration.world import UP_AXES
from mmpose_sfda.io.pairing import pair
from tests.rigs import DISTORTION, MATRIX, SIZE, stage

STAGE = stage(views=2, frames=1)
POINTS = STAGE.joints.reshape(-1, 3)


def assert_projects_as_opencv(rig, points=POINTS):
    for view, (rotation, translation) in enumerate(STAGE.cameras):
        expected = cv2.projectPoints(
            POINTS, cv2.Rodrigues(rotation)[0], translation, MATRIX, DISTORTION
        )
        found = rig.project(torch.tensor(points).float())[0][view]
        np.testing.assert_allclose(found, expected[0][:, 0], atol=0.01)


def write_yaml(path, values):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for key, value in values.items():
        if isinstance(value, dict | list):
            storage.startWriteStruct(
                key, cv2.FileNode_MAP if isinstance(value, dict) else cv2.FileNode_SEQ
            )
            for name, each in (
                value.items() if isinstance(value, dict) else (("", v) for v in value)
            ):
                storage.write(name, each)
            storage.endWriteStruct()
        else:
            storage.write(key, value)
    storage.release()
    return path


def test_pose2sim_needs_no_option_even_from_windows(tmp_path):
    path = STAGE.write_toml(tmp_path / "a.TOML")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    calibration = read_calibration(path)
    assert calibration[1:] == ("Pose2Sim", "m", "z", True)
    assert_projects_as_opencv(calibration.rig)


@pytest.mark.parametrize("up", UP_AXES)
def test_anipose_asks_for_its_unit_and_up_axis(tmp_path, up):
    axis = np.eye(3)["xyz".index(up[-1])] * (-1 if "-" in up else 1)
    assert (UP_AXES[up] @ axis).tolist() == [0, 0, 1] and np.linalg.det(UP_AXES[up]) > 0
    path = STAGE.changed(lambda r, t: (r @ UP_AXES[up], t)).write_toml(tmp_path / "a.toml", 10)
    path.write_text(path.read_text().replace("fisheye = false\n", ""))
    with pytest.raises(InputError, match=rf"Anipose.*--units.*--up.*nearest to {up}\."):
        read_calibration(path)
    assert_projects_as_opencv(read_calibration(path, "cm", up).rig)


def test_opencvs_three_layouts(tmp_path):
    maps = {
        f"cam{n}": dict(
            camera_matrix=MATRIX, dist_coeffs=DISTORTION, rvec=cv2.Rodrigues(r)[0], tvec=t
        )
        for n, (r, t) in enumerate(STAGE.cameras)
    }
    path = write_yaml(tmp_path / "a.yaml", dict(image_width=SIZE[0], image_height=SIZE[1], **maps))
    calibration = read_calibration(path, "mm", "z")
    assert_projects_as_opencv(calibration.rig)
    assert calibration.sized and calibration.rig.cameras.size[0].tolist() == list(SIZE)

    names = ["01", "02"]
    inner = {f"{k}_{n}": v for n in names for k, v in dict(K=MATRIX, dist=DISTORTION).items()}
    outer = {
        f"{k}_{n}": v
        for n, camera in zip(names, STAGE.cameras)
        for k, v in zip(("Rot", "T"), camera)
    }
    write_yaml(tmp_path / "extri.yml", dict(names=names, **outer))
    calibration = read_calibration(
        write_yaml(tmp_path / "intri.yml", dict(names=names, **inner)), "mm", "z"
    )
    assert_projects_as_opencv(calibration.rig)
    assert calibration.rig.names == ("01", "02") and not calibration.sized

    (r1, t1), (r2, t2) = STAGE.cameras
    stereo = dict(M1=MATRIX, D1=DISTORTION, M2=MATRIX, D2=DISTORTION, R=r2 @ r1.T, R1=r1, R2=r2)
    path = write_yaml(tmp_path / "stereo.yml", dict(stereo, T=t2 - r2 @ r1.T @ t1))
    assert_projects_as_opencv(read_calibration(path, "mm", "z").rig, POINTS @ r1.T + t1)


def test_the_real_files(real_data):
    assert read_calibration(real_data / "pose2sim/calibration.toml").format == "Pose2Sim"
    assert not read_calibration(real_data / "shelf/calibration_shelf.json").sized
    anipose = read_calibration(real_data / "formats/anipose_calibration.toml", "mm", "-y")
    assert anipose.format == "Anipose" and anipose.rig.names[:2] == ("back", "mid")
    panoptic = next((real_data / "formats/mmpose").rglob("calibration_16*.json"))
    assert read_calibration(panoptic).rig == read_panoptic_rig(panoptic)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.toml", "[a]\nmatrix = 1", "rotation"),
        ("a.toml", "a = " + "[" * 10**5, "nested too deeply"),
        ("a.toml", "#" * (5 << 20), "over 4 MiB"),
        ("a.yml", "a: &a [1]\nb: [*a, *a]", "aliases"),
        ("a.yml", "a: !!python/object/apply:os.abort []", "Cannot use"),
        ("a.json", json.dumps({"0": {"T": []}}), "fx"),
        ("a.json", json.dumps({"cameras": 2}), "Use one of: Anipose"),
        ("a.xml", "<a/>", "no calibration that is read"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause) as error:
        read_calibration(tmp_path / name)
    assert name in str(error.value)


def test_any_damage_gives_a_rig_or_a_clear_error(tmp_path):
    rng, outcomes = np.random.default_rng(0), set()
    whole = STAGE.write_toml(tmp_path / "a.toml").read_text()
    for _ in range(200):
        at = rng.integers(len(whole))
        junk = rng.choice(["", "nan", "[", '"', "-", "9e99", "\n", ","])
        (tmp_path / "a.toml").write_text(whole[:at] + junk + whole[at + rng.integers(4) :])
        try:
            rig = read_calibration(tmp_path / "a.toml", "m", "z").rig
            outcomes.add(all(field.isfinite().all() for field in rig.cameras))
        except InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


@pytest.mark.parametrize(
    ("cameras", "files"),
    [
        (["cam_01", "cam_02"], ["cam01", "CAM2"]),
        (["1", "10"], ["Camera1", "Camera10"]),
        (["00_03", "00_12"], ["hd_00_03", "hd_00_12"]),
        (["back", "backL"], ["day1-back", "day1-backL"]),
        (["cam_01", "cam_02"], ["take2_cam1_json", "take2_cam2_json"]),
    ],
)
def test_cameras_pair_with_files(cameras, files):
    assert pair(cameras, {name: name for name in files[::-1]}) == dict(zip(cameras, files))


@pytest.mark.parametrize(
    ("cameras", "files"),
    [
        (["cam1", "cam2"], ["a_cam1", "b_cam1", "a_cam2"]),
        (["0", "1", "2"], ["cam1", "cam2", "cam3"]),
        (["cam0", "cam1", "cam2"], ["cam1", "cam2", "cam3"]),
    ],
)
def test_an_ambiguous_pairing_is_refused(cameras, files):
    with pytest.raises(InputError, match="--camera"):
        pair(cameras, {name: name for name in files})
