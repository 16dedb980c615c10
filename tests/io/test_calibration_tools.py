"""Other tools' calibrations. Each is written here in that tool's convention, from OpenCV's."""

import json
import os
import pickle

import cv2
import numpy as np
import pytest
import scipy.io
import torch
from scipy.spatial.transform import Rotation

from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.clocks import Clock
from mmpose_sfda.io.calibrated_rig import write_calibrated_rig
from mmpose_sfda.io.calibration import read_calibration
from mmpose_sfda.io.calibration.opencv import write_opencv_cameras
from mmpose_sfda.io.pairing import pair
from tests.io.test_calibration import write_yaml
from tests.rigs import SIZE, stage

STAGE = stage(views=3, frames=1)
POINTS = STAGE.joints.reshape(-1, 3)
MATRIX = np.array([[600.0, 0, 331], [0, 610, 228], [0, 0, 1]])
K1, K2, P1, P2, K3 = TERMS = np.array([-0.2, 0.05, 0.004, -0.007, 0.3])
Y_DOWN = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])  # takes such a world's points to z up


def assert_as_opencv(calibration, kind, names, views=range(3), terms=TERMS):
    assert (calibration.format, calibration.rig.names) == (kind, tuple(names))
    found = calibration.rig.project(torch.tensor(POINTS).float())[0]
    for pixels, view in zip(found, views, strict=True):
        rotation, shift = STAGE.cameras[view]
        expected = cv2.projectPoints(POINTS, cv2.Rodrigues(rotation)[0], shift, MATRIX, terms)[0]
        np.testing.assert_allclose(pixels, expected[:, 0], atol=0.01)
    if calibration.sized:
        assert calibration.rig.cameras.size.tolist() == [list(SIZE)] * len(names)


def toml(path, sections):
    lines = [
        line
        for name, values in sections.items()
        for line in (f"[{name}]", *(f"{k} = {json.dumps(v)}" for k, v in values.items()))
    ]
    path.write_text("\n".join(lines))
    return path


def section(view, **more):
    rotation, shift = STAGE.cameras[view]
    turn = cv2.Rodrigues(rotation)[0].ravel().tolist()
    lens = dict(size=SIZE, matrix=MATRIX.tolist(), distortions=TERMS.tolist())
    return dict(lens, rotation=turn, translation=(shift / 1000).tolist()) | more


def element(tag, values, inside=""):
    return f"<{tag} {' '.join(f'{k}="{v}"' for k, v in values.items())}>{inside}</{tag}>\n"


@pytest.mark.parametrize(("prefix", "key"), [("cameras.", "cam_id"), ("cam_", "port")])
def test_caliscope_without_its_unposed_and_ignored_cameras(tmp_path, capsys, prefix, key):
    sections = {
        10: section(2, rotation=STAGE.cameras[2][0].tolist()),
        0: section(0),
        1: section(0, rotation="null", translation="null"),
        2: section(1, ignore=False),
        3: section(1, ignore=True),
        4: dict(size=SIZE),
    }
    path = toml(tmp_path / "a.toml", {f"{prefix}{n}": {key: n} | v for n, v in sections.items()})
    with pytest.raises(InputError, match=r"Caliscope.* which way is up\. Give --up"):
        read_calibration(path)
    assert_as_opencv(read_calibration(path, up="z"), "Caliscope", ["cam_0", "cam_2", "cam_10"])
    assert "cam_1, cam_3, cam_4" in capsys.readouterr().out
    toml(path, {f"{prefix}{n}": {key: n} | sections[n] for n in (0, 1)})
    with pytest.raises(InputError, match="no calibration of cam_1"):
        read_calibration(path, up="z")


def test_old_pose2sim_is_told_from_anipose_and_may_have_more_keys(tmp_path):
    more = dict(fisheye=False, time_offset=0.5, sync=[1, 2])
    cameras = [section(view, name=name, **more) for view, name in enumerate("ABC")]
    old = {f"cam_{n + 1}": each for n, each in enumerate(cameras)} | dict(metadata=dict(error=0))
    assert_as_opencv(read_calibration(toml(tmp_path / "a.toml", old)), "Pose2Sim", "ABC")
    toml(tmp_path / "a.toml", {f"cam_{n}": each for n, each in enumerate(cameras)})
    with pytest.raises(InputError, match=r"Anipose.*--units"):
        read_calibration(tmp_path / "a.toml")


def qualisys_camera(view, serial, **more):
    rotation, shift = STAGE.cameras[view]
    back = cv2.Rodrigues(np.array([np.pi, 0, 0]))[0] @ rotation
    pose = {f"r{i + 1}{j + 1}": value for (i, j), value in np.ndenumerate(back)}
    pose |= zip("xyz", np.linalg.solve(rotation, -shift))
    lens = dict(focalLengthU=600 * 64, focalLengthV=610 * 64)
    lens |= dict(centerPointU=(331 + 200) * 64, centerPointV=(228 + 16) * 64)
    lens |= dict(radialDistortion1=K1, radialDistortion2=K2, radialDistortion3=K3)
    lens |= dict(tangentalDistortion1=P1, tangentalDistortion2=P2)
    parts = dict(fov_video=dict(left=200, top=16, right=839, bottom=495), transform=pose)
    inside = "".join(element(*each) for each in (parts | dict(intrinsic=lens)).items())
    return element("camera", dict(active=1, serial=serial, model="Miqus Video") | more, inside)


def test_qualisys_video_cameras_with_a_cropped_sensor(tmp_path):
    cameras = [qualisys_camera(view, 26580 + view) for view in range(3)]
    cameras += [qualisys_camera(0, 7, model="Arqus A12"), qualisys_camera(0, 8, active=0)]
    cameras += [element("camera", dict(serial=9, model="Miqus Hybrid", calibrated="false"))]
    text = f"<calibration><cameras>{''.join(cameras)}</cameras></calibration>"
    path = tmp_path / "Lab.QCA.TXT"
    path.write_text(f"<?xml version='1.0' encoding='ASCII'?>\n{text}", encoding="utf-8-sig")
    assert_as_opencv(read_calibration(path), "Qualisys", ["26580", "26581", "26582"])
    path.write_text(f'<!DOCTYPE a [<!ENTITY b "c">]>{text}')
    with pytest.raises(InputError, match="entities"):
        read_calibration(path)


def write_vicon(path, radial):
    cameras = [element("Camera", dict(DEVICEID=5, ISDV=2), "<KeyFrames/>")]
    for view, (rotation, shift) in [*enumerate(STAGE.cameras), (3, STAGE.cameras[0])]:
        frame = dict(FOCAL_LENGTH=600, PRINCIPAL_POINT="331 228", **radial)
        frame["ORIENTATION"] = " ".join(map(str, Rotation.from_matrix(rotation).as_quat()))
        frame["POSITION"] = " ".join(map(str, np.linalg.solve(rotation, -shift)))
        own = dict(DEVICEID=2114550 + view, ISDV=2 * (view < 3), SENSOR_SIZE="640 480")
        inside = element("KeyFrames", {}, element("KeyFrame", frame))
        cameras.append(element("Camera", dict(own, PIXEL_ASPECT_RATIO=600 / 610), inside))
    path.write_text(element("Cameras", dict(VERSION="2.0"), "".join(cameras)))
    return path


def test_vicon_video_cameras(tmp_path):
    calibration = read_calibration(write_vicon(tmp_path / "a.xcp", dict(VICON_RADIAL="0 0")))
    assert_as_opencv(calibration, "Vicon", ["2114550", "2114551", "2114552"], terms=np.zeros(4))


@pytest.mark.parametrize("seed", range(8))
def test_opencv_distorts_what_a_vicon_lens_corrects(tmp_path, seed):
    rng = np.random.default_rng(seed)
    w1, w2, w3 = rng.uniform([-0.1, -0.1, -0.05], [0.4, 0.2, 0.05]) / 600.0 ** np.array([2, 4, 6])
    radial = dict(VICON_RADIAL2=f"Vicon3Parameter 331 228 {w1} {w2} {w3}")
    terms = read_calibration(write_vicon(tmp_path / "a.xcp", radial)).rig.cameras.distortion[0]
    pixels = np.vstack([rng.uniform(0, SIZE, (200, 2)), [[0, 0], [0, 479], [639, 479]]])
    raw = (pixels - [331, 228]) * [1, 600 / 610]
    r2 = (raw**2).sum(axis=1, keepdims=True)
    rays = np.c_[raw * (1 + w1 * r2 + w2 * r2**2 + w3 * r2**3), np.full(len(raw), 600)]
    found = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), MATRIX, terms.double().numpy())[0]
    np.testing.assert_allclose(found[:, 0], pixels, atol=0.06)


def write_opencap(paths, world):
    for path, (rotation, shift) in zip(paths, STAGE.cameras):
        camera = dict(intrinsicMat=MATRIX, distortion=TERMS[None], imageSize=np.c_[[480.0, 640]])
        path.parent.mkdir(parents=True, exist_ok=True)
        camera |= dict(rotation=rotation @ world, translation=shift[:, None])
        path.write_bytes(pickle.dumps(camera))
    return paths


@pytest.mark.parametrize(
    ("placement", "world"),
    [("backWall", Y_DOWN), ("Perpendicular", Y_DOWN.T), ("ground", np.diag([1, -1, -1]))],
)
def test_an_opencap_session_says_which_way_is_up(tmp_path, placement, world):
    names = ["Cam0", "Cam2", "Cam10"]
    files = [tmp_path / f"Videos/{name}/cameraIntrinsicsExtrinsics.pickle" for name in names]
    write_opencap(files, world)
    (tmp_path / "Videos/Cam3").mkdir()
    with pytest.raises(InputError, match="Give --up"):
        read_calibration(tmp_path)
    (tmp_path / "sessionMetadata.yaml").write_text(f"checkerBoard:\n  placement: {placement}\n")
    for path in (tmp_path, tmp_path / "Videos", files[1].parent, files[1]):
        assert_as_opencv(read_calibration(path), "OpenCap", names)


@pytest.mark.parametrize("key", ["intrinsicMat", "K"])
def test_a_pickle_runs_no_code(tmp_path, key):
    class Harmful:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    files = write_opencap([tmp_path / f"{name}.pickle" for name in "abc"], Y_DOWN)
    assert_as_opencv(read_calibration(tmp_path, up="-y"), "OpenCap", "abc")
    files[1].write_bytes(pickle.dumps({key: Harmful()}))
    with pytest.raises(InputError, match=r"b\.pickle.*not plain data"):
        read_calibration(files[1], up="z")
    assert not (tmp_path / "ran").exists()


def matlab_cameras():
    matrix = MATRIX.T + np.array([[0, 0, 0], [0, 0, 0], [1, 1, 0]])
    lens = dict(K=matrix, RDistort=np.array([[K1, K2, K3]]), TDistort=np.array([[P1, P2]]))
    return [dict(lens, r=rotation.T, t=shift[None]) for rotation, shift in STAGE.cameras]


def test_dannce_beside_large_labels_and_as_a_file_for_each_camera(tmp_path):
    params, names = np.array(matlab_cameras())[:, None], ["top", "left", "far side"]
    path, labels = tmp_path / "label3d_dannce.mat", np.zeros(700_000)
    scipy.io.savemat(path, dict(labelData=labels, params=params, camnames=np.array(names, object)))
    assert_as_opencv(read_calibration(path), "DANNCE", names)
    scipy.io.savemat(path, dict(params=params.T), do_compression=True)
    assert_as_opencv(read_calibration(path), "DANNCE", ["Camera1", "Camera2", "Camera3"])
    scipy.io.savemat(path, dict(params=labels))
    with pytest.raises(InputError, match="over 64 KiB"):
        read_calibration(path)
    for view, camera in enumerate(matlab_cameras()):
        scipy.io.savemat(own := tmp_path / f"cam{view}_params.mat", camera)
    for path in (tmp_path, own):
        assert_as_opencv(read_calibration(path), "DANNCE", ["cam0", "cam1", "cam2"])


def test_matlabs_skew_is_applied_and_written_back(tmp_path):
    cameras = matlab_cameras()
    cameras[0]["K"][1, 0] = 4.0  # they share the matrix
    scipy.io.savemat(path := tmp_path / "a_dannce.mat", dict(params=np.array(cameras)))
    rig, (rotation, shift) = read_calibration(path).rig, STAGE.cameras[0]
    at_depth_1 = cv2.projectPoints(POINTS, cv2.Rodrigues(rotation)[0], shift, np.eye(3), TERMS)[0]
    expected = at_depth_1[:, 0] @ [[600, 0], [4, 610]] + [331, 228]
    write_opencv_cameras(tmp_path / "a.yml", rig)
    write_calibrated_rig(tmp_path / "a.toml", rig, [Clock()] * 3, 0)
    written = read_calibration(tmp_path / "a.yml", "mm", "z"), read_calibration(tmp_path / "a.toml")
    for each in (rig, *(own.rig for own in written)):
        pixels = each.project(torch.tensor(POINTS).float())[0][0]
        np.testing.assert_allclose(pixels, expected, atol=0.01)
    rays = POINTS + rotation.T @ shift
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    np.testing.assert_allclose(rig.cameras.take(0).rays(pixels), rays, atol=1e-5)


def test_dannce_in_matlabs_hdf5_format(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(path := tmp_path / "a_dannce.mat", "w", userblock_size=512) as file:
        for name, camera in zip("xyz", matlab_cameras()):
            for key, value in camera.items():
                file[f"#refs#/{name}/{key}"] = value.T  # MATLAB stores columns first
            file[f"#refs#/name_{name}"] = np.array([[ord(c)] for c in f"Cam{name}"], np.uint16)
            file[f"#refs#/name_{name}"].attrs["MATLAB_class"] = np.bytes_("char")
        for key, prefix in dict(params="", camnames="name_").items():
            cells = [[file[f"#refs#/{prefix}{name}"].ref for name in "xyz"]]
            file.create_dataset(key, data=cells, dtype=h5py.ref_dtype)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert_as_opencv(read_calibration(path), "DANNCE", ["Camx", "Camy", "Camz"])


def test_a_jarvis_folder(tmp_path):
    with pytest.raises(InputError, match="is a folder"):
        read_calibration(tmp_path)
    names = ["Camera_B", "Camera_LBB", "Camera_T"]
    for name, (rotation, shift) in zip(names, STAGE.cameras):
        lens = dict(intrinsicMatrix=MATRIX.T.copy(), distortionCoefficients=TERMS[None])
        pose = dict(R=(rotation @ Y_DOWN).T.copy(), T=shift[:, None])
        own = write_yaml(tmp_path / f"{name}.yaml", lens | pose)
    own.write_text(f"# caméra\n{own.read_text()}", encoding="utf-8")
    (tmp_path / "config.yaml").write_text("a: 1")
    (tmp_path / "._Camera_B.yaml").write_text("intrinsicMatrix")
    for path in (tmp_path, own):
        assert_as_opencv(read_calibration(path, up="-y"), "JARVIS", names)
    for text in (own.read_text(encoding="utf-8")[9:150], ""):
        own.write_text(text)
        with pytest.raises(InputError, match=r"Camera_T\.yaml"):
            read_calibration(tmp_path, up="-y")


def simple_cameras(per_unit=1, world=None):
    world = np.eye(3) if world is None else world
    lens = dict(k=np.c_[[K1, K2, K3]], p=np.c_[[P1, P2]])
    poses = [((rotation @ world).T, shift[:, None]) for rotation, shift in STAGE.cameras]
    return [dict(lens, R=back, T=-back @ shift / per_unit) for back, shift in poses]


def test_mmpose_0x_in_json_and_in_a_pickle(tmp_path):
    def as_json(cameras, matrix=MATRIX[:2]):
        named = {name: dict(each, K=matrix) for name, each in zip("abc", cameras)}
        (tmp_path / "a.json").write_text(json.dumps(named, default=np.ndarray.tolist))
        return tmp_path / "a.json"

    assert_as_opencv(read_calibration(as_json(simple_cameras())), "MMPose 0.x", "abc")
    with pytest.raises(InputError, match=r"--units.*--up"):
        read_calibration(as_json(simple_cameras(10, Y_DOWN)))
    assert_as_opencv(read_calibration(tmp_path / "a.json", "cm", "-y"), "MMPose 0.x", "abc")
    with pytest.raises(InputError, match="2 rows"):  # its R and T could go either way
        read_calibration(as_json(simple_cameras(), MATRIX))
    lens = dict(f=np.c_[[600, 610]], c=np.c_[[331, 228]], w=640, h=480)
    keyed = {("S1", str(n)): each | lens for n, each in enumerate(simple_cameras(1000))}
    (tmp_path / "cameras.pkl").write_bytes(pickle.dumps(keyed))
    calibration = read_calibration(tmp_path / "cameras.pkl")
    assert_as_opencv(calibration, "MMPose 0.x", ["S1_0", "S1_1", "S1_2"])


def test_opencv_extrinsics_of_only_some_cameras(tmp_path):
    lenses = {f"{k}_{n}": v for n in "abc" for k, v in dict(K=MATRIX, dist=TERMS).items()}
    poses = {f"{k}_{n}": v for n, c in zip("ac", STAGE.cameras[::2]) for k, v in zip("RT", c)}
    write_yaml(tmp_path / "extri.yml", dict(names=["a", "c"], **poses))
    path = write_yaml(tmp_path / "intri.yml", dict(names=["a", "b", "c"], **lenses))
    assert_as_opencv(read_calibration(path, "mm", "z"), "OpenCV", "ac", views=[0, 2])


@pytest.mark.parametrize(
    ("cameras", "pattern", "filmed"),
    [
        ("ABC", "2031-05-06-vid01-cam{}", "ABC"),
        ("ABC", "a-walk_Camera{}", "AC"),
        ("123", "2031-05-06-vid01-cam{}", "123"),
        ("1234", "2031-01-04-vid02-cam{}-take3", "123"),
        ("1235", "cam{}", "1234"),
        (["26580", "26581"], "walk 2_Miqus_1_{}", ["26580", "26581"]),
        (["2114550", "2114551"], "Walk 01.{}.20230407161015", ["2114550", "2114551"]),
    ],
)
def test_cameras_pair_with_their_tools_file_names(cameras, pattern, filmed):
    paired = pair(list(cameras), {name: pattern.format(name) for name in filmed})
    assert paired == {name: name for name in filmed if name in cameras}


@pytest.mark.parametrize("kind", ["qualisys", "vicon", "dannce", "opencap"])
@pytest.mark.filterwarnings("ignore")
def test_any_damage_gives_a_rig_or_a_clear_error(tmp_path, kind):
    if kind == "qualisys":
        cameras = qualisys_camera(0, 1) + qualisys_camera(1, 2)
        (path := tmp_path / "a.txt").write_text(f"<a><cameras>{cameras}</cameras></a>")
    elif kind == "vicon":
        path = write_vicon(tmp_path / "a.xcp", dict(VICON_RADIAL="3e-07 1e-13"))
    elif kind == "dannce":
        params = dict(params=np.array(matlab_cameras()))
        scipy.io.savemat(path := tmp_path / "a.mat", params, do_compression=True)
    else:
        path = write_opencap([tmp_path / f"{name}.pickle" for name in "ab"], Y_DOWN)[0]
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for at in rng.integers(len(whole), size=100):
        junk = rng.choice([b"", b"nan", b"<", b'"', b"-", b"9e99", b"\n"])
        path.write_bytes(whole[:at] + junk + whole[at + rng.integers(4) :])
        try:
            assert all(each.isfinite().all() for each in read_calibration(path, up="z").rig.cameras)
        except InputError as error:
            refused += path.name in str(error)
    assert refused > 30
