"""`rig check` and `rig predict`, as a user calls them."""

import json

import numpy as np
import pytest
import torch

from mmpose_sfda.apis import export, rig_calibrate, rig_check, rig_predict
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.calibration import read_calibration
from mmpose_sfda.io.images import read_image, write_image
from mmpose_sfda.io.videos import describe, video_writer
from mmpose_sfda.rig.diagnosis.sanity import size_faults
from mmpose_sfda.skeletons.humans import OPENPOSE18
from mmpose_sfda_cli.main import main
from tests.rigs import SIZE, read_poses3d, stage, write_openpose

STAGE = stage()


def errors(found, truth):
    """Each id's error against the one true person who is nearest over the whole recording."""
    distances = np.linalg.norm(found[:, :, None] - truth[:, None], axis=-1)
    nearest = np.nanmean(distances, axis=(0, 3)).argmin(axis=1)
    assert sorted(nearest) == list(range(truth.shape[1]))
    return distances[:, range(len(nearest)), nearest]


def write_videos(folder, frames=(4,) * 4, fps=(25,) * 4, sizes=(SIZE,) * 4):
    for view, (count, rate, size) in enumerate(zip(frames, fps, sizes)):
        with video_writer(folder / f"cam0{view + 1}.mp4", rate) as write:
            for _ in range(count):
                write(np.full((*size[::-1], 3), 90, np.uint8))
    return folder


@pytest.fixture
def calibration(tmp_path):
    return STAGE.write_toml(tmp_path / "étalonnage 1.toml")


def test_openpose_folders_become_poses_and_trc_files(calibration, tmp_path, capsys):
    views = STAGE.detections()
    for frames in views:
        frames[30] = frames[30][:0]
    folder, out = write_openpose(tmp_path / "in", views), tmp_path / "out"
    main(["rig", "predict", str(calibration), str(folder), "--out", str(out), "--fps", "50"])
    assert f"cam_02: {folder / 'cam2_json'}" in capsys.readouterr().out
    contents = json.loads((out / "poses3d.json").read_text())
    frames = contents.pop("frames")
    assert contents == dict(version=1, units="mm", fps=50, keypoints=list(OPENPOSE18.keypoints))
    assert frames.pop(30) == dict(frame=30, time=0.6, people=[])
    assert {tuple(person["id"] for person in frame["people"]) for frame in frames} == {(0, 1)}
    found = np.array([[person["xyz"] for person in frame["people"]] for frame in frames], float)
    off = errors(found, np.delete(STAGE.joints, 30, axis=0))
    assert np.nanmedian(off) < 8 and np.nanquantile(off, 0.99) < 25 and np.isnan(off).mean() < 0.01

    lines = [line.split("\t") for line in (out / "person_1.trc").read_text().splitlines()]
    assert lines[2] == ["50", "50", "60", "19", "m", "50", "1", "60"]
    assert lines[3][:6] == ["Frame#", "Time", "Nose", "", "", "Neck"]
    table = np.array(lines[6:], float)
    assert table[-1, :2].tolist() == [60, 59 / 50] and np.isfinite(table[30, 2:8]).all()
    x, y, z = found[0, 1, 1] / 1000
    np.testing.assert_allclose(table[0, 5:8], [x, z, -y], atol=1e-4)


def test_smoothing_lowers_the_error_and_fills_no_gap(calibration, tmp_path):
    views = STAGE.detections()[:2]
    for frames in views:
        frames[30] = frames[30][:0]
    given = [str(calibration), str(write_openpose(tmp_path / "in", views))]
    rig_predict(*given, tmp_path / "alone", per_frame=True)
    rig_predict(*given, tmp_path / "smooth", per_frame=True, smooth=2)
    main(["rig", "predict", *given, "--out", str(tmp_path / "fitted")])
    found = []
    for name in ("alone", "smooth", "fitted"):
        frames = json.loads((tmp_path / name / "poses3d.json").read_text())["frames"]
        assert len(frames) == 60 and frames.pop(30) == dict(frame=30, time=None, people=[])
        xyz = np.array([[person["xyz"] for person in frame["people"]] for frame in frames], float)
        found.append(errors(xyz, np.delete(STAGE.joints, 30, axis=0)))
    assert (np.isnan(found[0]) == np.isnan(found[1])).all() and np.isnan(found[0]).any()
    assert max(map(np.nanmedian, found[1:])) < 0.9 * np.nanmedian(found[0])
    with pytest.raises(InputError, match="--smooth must be"):
        rig_predict(*given, tmp_path / "never", smooth=float("nan"))


@pytest.mark.parametrize("kind", ["inferencer", "demo", "images"])
def test_mmposes_output_of_a_body_the_size_of_a_mouse(kind, tmp_path):
    small = stage(views=3, frames=12).scaled(0.04)
    small.joints = small.joints[:, :, [0, 1, 4, 7, 10, 13]]
    names = ["Snout", "neck", "RPaw", "LPaw", "hind_r", "hind_l"]
    for view, frames in enumerate(small.detections()):
        order = np.roll(np.arange(6), view if kind == "demo" else 0)  # matched by name
        listed = [
            [
                dict(keypoints=p[order, :2].tolist(), keypoint_scores=p[order, 2].tolist())
                for p in poses
            ]
            for poses in frames
        ]
        whole = [
            dict(frame_id=n + (kind == "demo"), instances=each) for n, each in enumerate(listed)
        ]
        meta = dict(keypoint_id2name={n: names[k] for n, k in enumerate(order)}, skeleton_links=[])
        files = dict(
            inferencer={f"cam{view + 1}.json": whole},
            demo={f"results_cam{view + 1}.json": dict(meta_info=meta, instance_info=whole)},
            images={f"Camera {view + 1}/img{n + 7}.json": each for n, each in enumerate(listed)},
        )
        for name, contents in files[kind].items():
            (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "in" / name).write_text(json.dumps(contents))
    summary = rig_predict(small.write_toml(tmp_path / "a.toml"), tmp_path / "in", tmp_path / "out")
    contents, found = read_poses3d(tmp_path / "out")
    assert contents["keypoints"] == (
        names if kind == "demo" else [f"keypoint_{n}" for n in range(6)]
    )
    assert np.nanmedian(errors(found, small.joints)) < 0.4 and not summary["faults"]


def test_videos_go_through_a_2d_model_whose_results_serve_again(tiny, calibration, tmp_path):
    model = export(tiny.root / "run/run_config.py", tiny.checkpoint, tmp_path / "model")
    folder = write_videos(tmp_path / "in", frames=(4, 4, 3))
    for number in range(4):
        write_image(folder / f"cam04/{number}.png", np.zeros((*SIZE[::-1], 3), np.uint8))
    with pytest.raises(InputError, match="--pose2d"):
        rig_predict(calibration, folder, tmp_path / "a")
    first = rig_predict(calibration, folder, tmp_path / "a", pose2d=model, boxes="whole")
    assert first["fps"] == 25 and describe(tmp_path / "a/overlay.mp4").frames == 4
    assert "cam_03 has 3, cam_04 has 4" in first["faults"][0]["message"]
    rig_predict(calibration, tmp_path / "a/poses2d", tmp_path / "b")
    assert (tmp_path / "a/poses3d.json").read_text() == (tmp_path / "b/poses3d.json").read_text()
    assert (tmp_path / "b/overlay.mp4").exists()


def moved(view, change):
    """Changes one camera's pixels."""

    def plant(views):
        for poses in views[view]:
            poses[..., :2] = np.stack(change(poses[..., 0], poses[..., 1]), axis=-1)
        return views

    return plant


def inverted(rotation, translation):
    return rotation.T, -rotation.T @ translation


Y_UP = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
FAULTS = {
    "unit": (STAGE.scaled(1000), None, "--units=mm"),
    "unit, one": (STAGE.changed(lambda r, t: (r, t / 1000), [2]), None, "cam_03 seems to be in"),
    "inverted": (STAGE.changed(inverted), None, "all the cameras seem inverted: they lead"),
    "inverted, one": (STAGE.changed(inverted, [1]), None, "camera cam_02 seem inverted"),
    "up": (STAGE.changed(lambda r, t: (r @ Y_UP, t)), None, "--up=y"),
    "swapped": (STAGE, lambda v: [v[0], v[3], v[2], v[1]], "cam_02 and camera cam_04"),
    "rotated": (
        STAGE,
        moved(0, lambda x, y: (479 - y, x)),
        "cam_01 seem rotated: turned 90° clock",
    ),
    "resized": (STAGE, moved(3, lambda x, y: (x / 2, y / 2)), "cam_04 seem resized: 0.50"),
    "unexplained": (STAGE, moved(1, lambda x, y: (y + 90, x - 150)), "cam_02 agrees with no"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_named(name, tmp_path):
    rig, plant, words = FAULTS[name]
    folder = write_openpose(tmp_path / "in", (plant or list)(STAGE.detections()))
    summary = rig_check(rig.write_toml(tmp_path / "a.toml"), folder, tmp_path / "out")
    [fault] = summary["faults"]
    assert fault["kind"] == name.partition(",")[0] and words in fault["message"]
    assert not summary["passed"]


def test_the_true_rig_passes_and_the_cures_that_are_named_work(calibration, tmp_path, capsys):
    views = STAGE.detections()
    folder = write_openpose(tmp_path / "in", [views[0], views[3], views[2][7:], views[1]])
    command = ["rig", "check", str(calibration), str(folder), "--out"]
    with pytest.raises(SystemExit) as stopped:
        main([*command, str(tmp_path / "a")])
    assert stopped.value.code == 1 and "seem swapped" in capsys.readouterr().out
    cures = ["--offset", "cam_03=-7", "--camera", f"cam_02={folder / 'cam4_json'}"]
    main([*command, str(tmp_path / "b"), *cures, "--camera", f"cam_04={folder / 'cam2_json'}"])
    assert capsys.readouterr().out.endswith("The rig passes.\n")
    summary = json.loads((tmp_path / "b/summary.json").read_text())
    assert all(0.2 < camera["error"] < 1 for camera in summary["cameras"].values())
    centre, size = (np.array(summary["room"][key]) for key in ("center", "size"))
    assert (np.abs(STAGE.joints - centre) < size / 2 + 100).all() and size.max() < 11000
    assert read_image(summary["picture"]).std() > 10


def test_poses_that_get_worse_late_in_a_recording_are_no_time_offset(tmp_path):
    still = stage(frames=1)
    calibration = still.write_toml(tmp_path / "a.toml")
    still.joints = still.joints.repeat(100, axis=0)
    views, rng = still.detections(), np.random.default_rng(0)
    for poses in (poses for frames in views[1:] for poses in frames[50:]):
        poses[..., :2] += rng.normal(0, 5, poses[..., :2].shape)
    found = rig_check(calibration, write_openpose(tmp_path / "in", views), tmp_path / "out")
    assert found["faults"] == []


def test_the_calibration_alone_shows_some_faults(calibration, tmp_path):
    def kinds(name, rig):
        summary = rig_check(rig.write_toml(tmp_path / f"{name}.toml"), out=tmp_path / name)
        return [fault["kind"] for fault in summary["faults"]]

    assert kinds("true", STAGE) == []
    assert kinds("inverted", STAGE.changed(inverted)) == ["inverted"]
    assert kinds("unit", STAGE.scaled(1000)) == ["unit"]


def test_no_poses_are_written_in_a_unit_that_the_people_refute(tmp_path):
    calibration = STAGE.scaled(1000).write_toml(tmp_path / "a.toml")
    given = calibration, write_openpose(tmp_path / "in", STAGE.detections()), tmp_path / "out"
    with pytest.raises(InputError, match="--units=mm"):
        rig_predict(*given)
    assert rig_predict(*given, units="m")["faults"][0]["kind"] == "unit"


def test_results_that_appear_during_a_check_are_kept(calibration, tmp_path, monkeypatch):
    def finish_another(*_):
        (tmp_path / "out").mkdir()
        (tmp_path / "out/summary.json").write_text("theirs")
        return []

    monkeypatch.setattr("mmpose_sfda.apis.rig_checking.twin_faults", finish_another)
    with pytest.raises(InputError, match="not empty"):
        rig_check(calibration, out=tmp_path / "out")
    assert (tmp_path / "out/summary.json").read_text() == "theirs"


def test_footage_of_another_size(calibration, tmp_path):
    half = write_openpose(
        tmp_path / "half", moved(3, lambda x, y: (x / 2, y / 2))(STAGE.detections())
    )
    write_videos(half, sizes=(SIZE, SIZE, SIZE, (320, 240)))
    summary = rig_predict(calibration, half, tmp_path / "out", video=False)
    assert [fault["kind"] for fault in summary["faults"]] == ["rescaled"]
    assert summary["cameras"]["cam_04"]["error"] < 1
    with pytest.raises(InputError, match=r"cam_02 was calibrated at 640x480.*rotated"):
        rig_predict(calibration, write_videos(half, sizes=(SIZE, SIZE[::-1])), tmp_path / "b")


@pytest.mark.parametrize("way", [1, -1])
def test_a_camera_on_its_side_fits_footage_that_was_turned_upright(way, tmp_path):
    roll = np.array([[0, way, 0], [-way, 0, 0], [0, 0, 1]])
    lying = STAGE.changed(lambda r, t: (roll @ r, roll @ t), views=[3])
    right, bottom = np.subtract(SIZE, 1)
    upright = (lambda x, y: (bottom - y, x)) if way > 0 else (lambda x, y: (y, right - x))
    folder = write_openpose(tmp_path / "in", moved(3, upright)(lying.detections()))
    write_videos(folder, sizes=(SIZE, SIZE, SIZE, SIZE[::-1]))
    summary = rig_check(file := lying.write_toml(tmp_path / "a.toml"), folder, tmp_path / "out")
    assert summary["passed"] and [fault["kind"] for fault in summary["faults"]] == ["turned"]
    assert summary["cameras"]["cam_04"]["error"] < 1
    with pytest.raises(InputError, match="cam_04 is rotated"):
        rig_calibrate(folder, tmp_path / "lenses", intrinsics=file)

    rig, points = read_calibration(file).rig, torch.tensor(STAGE.joints[:, 0, 0]).float()
    rig.cameras.distortion[3, 2:4], rig.cameras.focal[3, 0] = torch.tensor([0.02, -0.05]), 550
    rig.cameras.skew[3] = 0.01
    expected = torch.stack(upright(*rig.project(points)[0][3].T), dim=1)
    halved = size_faults(rig, dict(cam_04=(240, 320)))[1]
    torch.testing.assert_close(halved.project(points)[0][3], (expected + 0.5) / 2 - 0.5)


def test_files_that_are_missing_are_reported(calibration, tmp_path):
    folder = write_openpose(tmp_path / "in", STAGE.detections())
    for number in (0, 20):
        (folder / f"cam2_json/cam2_{number:012d}_keypoints.json").unlink()
    summary = rig_predict(calibration, folder, tmp_path / "out")
    said = " ".join(fault["message"] for fault in summary["faults"])
    assert "cam_02 has no file for 1 frame" in said
    assert np.nanmedian(errors(read_poses3d(tmp_path / "out")[1], STAGE.joints)) < 8


def test_an_empty_result_says_why(calibration, tmp_path):
    views = STAGE.detections()
    nobody = write_openpose(tmp_path / "nobody", [views[0], [poses[:0] for poses in views[1]]])
    assert (
        "no 2D pose at all for camera cam_02"
        in rig_predict(calibration, nobody, tmp_path / "a")["empty"]
    )
    wrong = STAGE.changed(inverted).write_toml(tmp_path / "wrong.toml")
    summary = rig_predict(wrong, write_openpose(tmp_path / "in", views), tmp_path / "b")
    assert "inverted" in summary["empty"]


def test_bad_rig_input_is_named(calibration, tmp_path):
    folder = write_openpose(tmp_path / "in", STAGE.detections())
    for options, cause in [
        (dict(offsets={"cam_9": 1}), "no camera cam_9"),
        (dict(cameras={"cam_01": tmp_path / "gone"}), "gone holds no video"),
        (dict(keypoints="coco"), "has 18 keypoints, not 17"),
        (dict(keypoints="nonsense"), "no keypoint layout"),
        (dict(fps=0), "above 0"),
    ]:
        with pytest.raises(InputError, match=cause):
            rig_predict(calibration, folder, tmp_path / "out", **options)
    (folder / "cam2_json/cam2_000000000050_keypoints.json").write_text('{"people": [{"pose": 1}]}')
    with pytest.raises(InputError, match=r"0050_keypoints\.json"):
        rig_predict(calibration, folder, tmp_path / "out", fps=30)
    assert not (tmp_path / "out/poses3d.json").exists()
