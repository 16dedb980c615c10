"""`rig predict` on labs' files: their frame numbers, times and keypoint names."""

import json
import shutil
from fractions import Fraction

import av
import numpy as np
import pytest

from mmpose_sfda.apis import rig_check, rig_predict, rig_predicting
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.videos import describe
from mmpose_sfda.skeletons.humans import BODY25B, OPENPOSE18
from tests.rigs import SIZE, human_joints, stage, write_deeplabcut, write_openpose

STAGE = stage(views=3, frames=12, people=1)
NAMES = OPENPOSE18.keypoints


@pytest.fixture
def calibration(tmp_path):
    return STAGE.write_toml(tmp_path / "calibration.toml")


def write_tables(folder, numbers=range(12), name="cam0{}.csv"):
    for view, frames in enumerate(STAGE.detections()):
        write_deeplabcut(folder / name.format(view + 1), dict(zip(numbers, frames)), NAMES)
    return folder


def write_video(path, slots, rate=25):
    """A frame in each of `slots` of the clock."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", Fraction(rate), dict(preset="ultrafast"))
        stream.width, stream.height = SIZE
        for slot in slots:
            frame = av.VideoFrame.from_ndarray(np.full((*SIZE[::-1], 3), 90, np.uint8), "bgr24")
            frame.pts, frame.time_base = slot, 1 / Fraction(rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def assert_moments(out, numbers, fps, joints=STAGE.joints):
    """The frames `numbers` hold the stage's poses in order, at their times, and no others do."""
    frames = json.loads((out / "poses3d.json").read_text())["frames"]
    assert [each["frame"] for each in frames] == list(range(numbers[0], numbers[-1] + 1))
    filled = [each for each in frames if each["people"]]
    assert [each["frame"] for each in filled] == list(numbers)
    np.testing.assert_allclose(
        [each["time"] for each in filled], np.divide(numbers, fps), atol=1e-5
    )
    found = np.array([each["people"][0]["xyz"] for each in filled], float)
    assert (np.nanmedian(np.linalg.norm(found - joints[:, 0], axis=-1), axis=1) < 12).all()
    rows = np.loadtxt(out / "person_0.trc", skiprows=6)
    np.testing.assert_allclose(rows[:, 1], (rows[:, 0] - 1) / fps, atol=1e-5)
    assert (rows[:, 0] - 1).tolist() == [each["frame"] for each in frames]


@pytest.mark.parametrize("numbers", [range(300, 360, 5), [*range(6), *range(40, 46)]])
def test_frames_keep_their_numbers(numbers, calibration, tmp_path):
    for view, frames in enumerate(STAGE.detections()):
        (own := tmp_path / f"in/cam{view + 1}").mkdir(parents=True)
        for number, poses in zip(numbers, frames):
            people = [dict(pose_keypoints_2d=pose.ravel().tolist()) for pose in poses]
            (own / f"{number}.json").write_text(json.dumps(dict(people=people)))
    assert not rig_predict(calibration, tmp_path / "in", tmp_path / "out", fps=50)["faults"]
    assert_moments(tmp_path / "out", numbers, 50)


def test_poses_that_count_decoded_frames_get_their_videos_times(calibration, tmp_path):
    long = stage(views=3, frames=30, people=1)
    slots = [[*range(10), *range(20, 30)], range(30), [*range(10), *range(20, 30)]]
    for view, (frames, own) in enumerate(zip(long.detections(), slots)):
        write_video(tmp_path / f"in/cam{view + 1}.mkv", own)
        counted = dict(enumerate(frames[slot] for slot in own))
        write_deeplabcut(tmp_path / f"in/cam{view + 1}.csv", counted, NAMES)
    rig_predict(calibration, tmp_path / "in", tmp_path / "out", per_frame=True, video=False)
    assert_moments(tmp_path / "out", slots[0], 25, long.joints[slots[0]])


def test_deeplabcuts_folder_as_it_leaves_it(calibration, tmp_path):
    scorer = "DLC_resnet50_reachMay4shuffle1_2"
    folder = write_tables(tmp_path / "in", name=f"Camera{{}}{scorer}.csv")
    for view in "123":
        write_video(folder / f"Camera{view}.mp4", range(12), "750.13")
        shutil.copy(folder / f"Camera{view}.mp4", folder / f"Camera{view}{scorer}_labeled.mp4")
        (folder / f"Camera{view}{scorer}_meta.pickle").write_bytes(b".")
        (folder / f"Camera{view}_timestamps.csv").write_text("frame,time\n0,0\n")
    summary = rig_predict(calibration, folder, tmp_path / "out")
    assert not summary["faults"]
    assert_moments(tmp_path / "out", range(12), 750.13)
    overlay = describe(tmp_path / "out/overlay.mp4")
    assert overlay.frames == 12 and overlay.fps == pytest.approx(750.13, abs=0.01)


def test_a_failed_overlay_or_video_costs_no_other_result(calibration, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(rig_predicting, "draw_views", full_disk)
    folder = write_tables(tmp_path / "in")
    write_video(folder / "cam01.mp4", range(12))
    (folder / "cam02.mp4").write_bytes(b"not a video")
    summary = rig_predict(calibration, folder, tmp_path / "out")
    assert [fault["kind"] for fault in summary["faults"]] == ["footage", "overlay"]
    assert summary["files"] == ["person_0.c3d", "person_0.csv", "person_0.trc", "poses3d.json"]
    assert_moments(tmp_path / "out", range(12), 25)


def test_a_camera_with_a_foreign_or_damaged_file_is_not_just_left_out(calibration, tmp_path):
    folder = write_tables(tmp_path / "in")
    (folder / "cam03.csv").write_text("frame,x,y\n0,1,2\n")
    with pytest.raises(InputError, match=r"cam03\.csv is no .* Use one of: AlphaPose"):
        rig_predict(calibration, folder, tmp_path / "out")
    (folder / "cam03.csv").rename(folder / "cam03.json")
    with pytest.raises(InputError, match=r"cam03\.json is not valid JSON"):
        rig_predict(calibration, folder, tmp_path / "out")


def test_our_own_results_keep_their_size_and_rate_without_the_footage(calibration, tmp_path):
    (folder := tmp_path / "in").mkdir()
    results = [
        dict(video=f"cam{view + 1}.mp4", frame=n, keypoints=(pose / [2, 2, 1]).ravel().tolist())
        for view, frames in enumerate(STAGE.detections())
        for n, [pose] in enumerate(frames)
    ]
    videos = {f"cam{n}.mp4": dict(frames=12, fps=40, size=[320, 240]) for n in "123"}
    summary = dict(version=1, keypoints=NAMES, links=[], root="/moved", images=[], videos=videos)
    (folder / "predictions.json").write_text(json.dumps(results))
    (folder / "summary.json").write_text(json.dumps(summary))
    rig_predict(calibration, folder, tmp_path / "out")
    assert_moments(tmp_path / "out", range(12), 40)


def test_hands_are_triangulated_and_an_unseen_face_loses_no_body(calibration, tmp_path):
    handed = stage(views=3, frames=12, people=1)
    fingers = handed.joints[:, :, [7]] + np.random.default_rng(0).normal(0, 40, (21, 3))
    handed.joints = np.concatenate([handed.joints, fingers], axis=2)
    folder = write_openpose(tmp_path / "in", handed.detections())
    for path in folder.glob("*/*.json"):
        values = json.loads(path.read_text())["people"][0]["pose_keypoints_2d"]
        late = "0000011_" in path.name
        person = dict(
            pose_keypoints_2d=values[:54],
            hand_left_keypoints_2d=[0] * 63 if late else values[54:],
            hand_right_keypoints_2d=[],
            face_keypoints_2d=[0] * 210,
        )
        path.write_text(json.dumps(dict(people=[person])))
    assert rig_predict(calibration, folder, tmp_path / "out")["poses"] == 12
    written = json.loads((tmp_path / "out/poses3d.json").read_text())
    names, xyz = written["keypoints"], np.array(written["frames"][0]["people"][0]["xyz"], float)
    assert names[17:20] == ["left_ear", "left_hand_root", "left_thumb1"] and len(names) == 109
    assert np.nanmedian(np.linalg.norm(xyz[18:39] - fingers[0, 0], axis=-1)) < 10


def test_body25b_gets_its_own_names_and_an_unknown_order_none(calibration, tmp_path):
    people = stage(views=3, frames=12, people=1)
    people.joints = human_joints(BODY25B.keypoints, 12, np.random.default_rng(0))[:, None]

    def names(name, order, **options):
        views = [[poses[:, order] for poses in frames] for frames in people.detections()]
        out = tmp_path / f"{name} out"
        summary = rig_predict(calibration, write_openpose(tmp_path / name, views), out, **options)
        return tuple(json.loads((out / "poses3d.json").read_text())["keypoints"]), summary["inputs"]

    assert names("a", np.arange(25))[0] == BODY25B.keypoints
    numbered, notes = names("b", np.roll(np.arange(25), 3))
    assert numbered[1] == "keypoint_1" and "--keypoints" in notes[-1]
    assert names("c", np.roll(np.arange(25), 3), keypoints="BODY_25B")[0] == BODY25B.keypoints


def test_no_unit_is_advised_that_cannot_cure_the_scale(tmp_path):
    large = STAGE.scaled(10).write_toml(tmp_path / "a.toml")
    [fault] = rig_check(large, write_tables(tmp_path / "in"), tmp_path / "out")["faults"]
    assert fault["kind"] == "unit" and "--units" not in fault["message"]
