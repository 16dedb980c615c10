"""Each body's TRC, C3D and Anipose files, read back as those tools read them."""

import json

import c3d
import cv2
import numpy as np
import pandas as pd
import pytest

from mmpose_sfda.apis.rig_loading import RigOptions
from mmpose_sfda.geometry.gaps import fill_gaps
from mmpose_sfda.io.poses3d import Frame3D, result_writers
from mmpose_sfda.io.rig_layouts import named_layout
from mmpose_sfda.io.tracks import TRACK_FORMATS, Track
from mmpose_sfda.skeletons.humans import BODY25, OPENPOSE18
from mmpose_sfda.skeletons.markers import marker_set
from tests.rigs import DISTORTION, MATRIX, stage, write_openpose

STAGE = stage(views=3, frames=24)
LIMBS = "Shoulder Elbow Wrist Hip Knee Ankle"
FEET = "BigToe SmallToe Heel"


def sided(parts):
    return {side + part for side in "LR" for part in parts.split()}


def read_trc(path):
    lines = [line.split("\t") for line in path.read_text(encoding="utf-8").splitlines()]
    return lines[2], lines[3][2::3], np.array(lines[6:], float)


def read_c3d(path):
    with path.open("rb") as file, pytest.warns(UserWarning, match="analog"):
        reader = c3d.Reader(file)
        numbers, points, _ = zip(*reader.read_frames())
    return reader, list(numbers), np.array(points)


def track_of(names, joints, start=0):
    frames, ones = range(start, start + len(joints)), np.ones(joints.shape[:2])
    return Track(names, frames, joints, ones, ones, ones, frames, 50, lambda n: n / 50, np.eye(3))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Body 0 lacks frame 10 and once a wrist; body 1 comes at frame 4; body 7 is seen once."""
    folder = tmp_path_factory.mktemp("tracks")
    options = RigOptions(fps=50, keypoints="openpose18")
    inputs = write_openpose(folder / "in", STAGE.detections())
    recording = options.open_usable(STAGE.write_toml(folder / "rig.toml"), inputs)
    poses, joints = options.poses(recording, folder), STAGE.joints.copy()
    joints[5, 0, 4] = np.nan
    with result_writers(folder, recording.rig, poses, "m", "z") as writers:
        for number, both in enumerate(joints):
            ids = [0] * (number != 10) + [1] * (number >= 4) + [7] * (number == 2)
            some = both[[min(n, 1) for n in ids]]
            for write in writers:
                write(Frame3D(number, ids, some, np.full(some.shape[:2], 0.75), number / 50))
    return folder


def test_each_lasting_body_gets_every_format(results):
    names = {path.name for path in results.iterdir()} - {"in", "rig.toml"}
    kinds = "trc", "c3d", "csv"
    assert names == {"poses3d.json", *(f"person_{n}.{kind}" for n in (0, 1) for kind in kinds)}
    assert len(json.loads((results / "poses3d.json").read_text())["frames"]) == 24


def test_trc_is_in_metres_with_y_up_and_has_no_gap(results):
    counts, names, rows = read_trc(results / "person_1.trc")
    assert counts == ["50", "50", "20", "19", "m", "50", "5", "20"]
    assert names[:5] == ["Nose", "Neck", "RShoulder", "RElbow", "RWrist"] and names[-1] == "Hip"
    np.testing.assert_allclose(rows[:, :2], [[n + 1, n / 50] for n in range(4, 24)])
    x, y, z = np.moveaxis(STAGE.joints[4:, 1], -1, 0) / 1000
    points = rows[:, 2:].reshape(20, 19, 3)
    np.testing.assert_allclose(points[:, :18], np.dstack([x, z, -y]), atol=1e-5)
    np.testing.assert_allclose(points[:, 18], (points[:, 8] + points[:, 11]) / 2, atol=1e-5)
    x, z, y = read_trc(results / "person_0.trc")[2][:, 2:].reshape(24, 19, 3)[:, :18].T
    np.testing.assert_allclose(1000 * np.array([x, -y, z]).T, STAGE.joints[:, 0], atol=25)


def test_c3d_marks_what_was_not_seen(results):
    reader, numbers, points = read_c3d(results / "person_0.c3d")
    assert [name.strip() for name in reader.point_labels] == read_trc(results / "person_0.trc")[1]
    assert (reader.point_rate, reader.get("POINT:UNITS").string_value) == (50, "mm")
    assert numbers == list(range(1, 25))
    assert np.argwhere(points[..., 3] < 0).tolist() == [[5, 4], *([10, n] for n in range(19))]
    np.testing.assert_allclose(points[11:, :18, :3], STAGE.joints[11:, 0], atol=1e-3)
    assert read_c3d(results / "person_1.c3d")[1][0] == 5


def test_anipose_can_project_the_table_with_the_users_calibration(results):
    table = pd.read_csv(results / "person_1.csv")
    names = [column.removesuffix("_error") for column in table if "_error" in column]
    assert names == list(OPENPOSE18.keypoints) and table["fnum"].tolist() == list(range(24))
    assert table.filter(like="nose_")[:4].isna().all(axis=None)
    table = table[4:]
    points = np.stack([table[[f"{name}_{axis}" for axis in "xyz"]] for name in names], axis=1)
    matrix = table.filter(regex="^M_").mean().to_numpy().reshape(3, 3)
    metres = (points + table.filter(regex="^center_").mean().to_numpy()) @ np.linalg.inv(matrix.T)
    np.testing.assert_allclose(metres, STAGE.joints[4:, 1] / 1000, atol=1e-5)
    assert (table.filter(like="_score") == 0.75).all(axis=None)

    distances = []
    for (rotation, shift), frames in zip(STAGE.cameras, STAGE.detections()):
        turn = cv2.Rodrigues(rotation)[0]
        pixels = cv2.projectPoints(points.reshape(-1, 3), turn, shift, MATRIX, DISTORTION)[0]
        off = np.array(frames[4:])[..., :2] - pixels.reshape(20, 1, 18, 2)
        off = np.linalg.norm(off, axis=-1)
        distances.append(off[range(20), np.median(off, axis=-1).argmin(axis=1)])
    good = np.ma.masked_greater(distances, 10)  # the others were missed, or are 85 pixels off
    np.testing.assert_array_equal(table.filter(like="_ncams"), good.count(axis=0))
    np.testing.assert_allclose(table.filter(like="_error"), good.mean(axis=0), atol=0.02)


@pytest.mark.parametrize(
    ("layout", "needed"),
    [
        ("coco", {"Neck"}),
        ("body25", {"Neck", "CHip", *sided(FEET)}),
        ("body25b", {"Neck", "Head", *sided(FEET)}),
        ("halpe26", {"Neck", "Head", "Hip", *sided(FEET)}),
        ("halpe", {"Neck", "Head", "Hip", *sided(f"{FEET} Thumb Index Pinky")}),
        ("coco_wholebody", sided(f"{FEET} Eye Thumb Index Pinky")),
    ],
)
def test_layouts_have_every_marker_of_pose2sims_set(layout, needed):
    names = marker_set(named_layout(layout).keypoints).names
    assert {"Nose", *sided(LIMBS), *needed} <= set(names) and len(set(names)) == len(names)


def test_markers_are_the_keypoints_that_pose2sim_takes():
    whole = marker_set(named_layout("coco_wholebody").keypoints).names
    assert [whole.index(name) for name in ("LThumb", "LIndex", "RPinky")] == [93, 96, 129]
    assert marker_set(named_layout("body25b").keypoints).names[17:19] == ["Neck", "Head"]
    own = ["leftShoulder", "Wrist L", "Rknee", "ball"]
    assert marker_set(own).names == ["LShoulder", "LWrist", "RKnee", "ball"]
    mouse = ["nose", "left_ear", "tail_base"]
    assert marker_set(mouse).names == mouse and not marker_set(mouse).links


@pytest.mark.parametrize("seed", range(20))
def test_filling_keeps_what_was_seen_and_the_limbs_of_a_rigid_body(seed):
    rng, links = np.random.default_rng(seed), marker_set(BODY25.keypoints).links
    truth = rng.normal(0, 300, (25, 3)) + np.arange(40)[:, None, None] * rng.normal(0, 20, 3)
    hidden = rng.random((40, 25)) < 0.4
    hidden[15:20], hidden[[0, -1]] = True, False
    hidden[:, never := rng.choice(25, 4)] = True
    hidden[:, 8] |= seed % 2 == 0  # the root
    points = np.where(hidden[..., None], np.nan, truth)
    fill_gaps(points, links)
    np.testing.assert_array_equal(points[~hidden], truth[~hidden])
    truth[:, hidden.all(axis=0)] = np.nan
    assert np.isnan(points[:, never]).all()
    np.testing.assert_allclose(points, truth, atol=1e-6)


def test_a_hidden_limb_turns_without_shrinking():
    arm = np.array([[[0, 0, 0], [2, 0, 0]], [[7, 0, 0], [np.nan] * 3], [[0, 0, 0], [0, 2, 0]]])
    fill_gaps(arm, [(0, 1)])
    np.testing.assert_allclose(arm[1, 1], [7 + 2**0.5, 2**0.5, 0])


def test_odd_names_stay_apart_and_stay_text(tmp_path):
    names = ["=1+1", "a b", "a_b", "a,\tb", "Schwänzchen", *(f"face-{n}" for n in range(300))]
    joints = np.random.default_rng(0).normal(0, 100, (3, len(names), 3))
    for each in TRACK_FORMATS.values():
        start = 70 if each.suffix == ".csv" else 70_000  # the table has a row for each frame from 0
        each.write(tmp_path / f"body{each.suffix}", track_of(names, joints, start))
    expected = ["'=1+1", "a_b", "a_b_2", "a,_b", "Schwänzchen"]
    assert read_trc(tmp_path / "body.trc")[1][:5] == expected
    table = pd.read_csv(tmp_path / "body.csv")
    assert list(table)[:30:6] == [f"{name}_x" for name in expected]
    assert table["fnum"].tolist() == list(range(73))
    assert table["a_b_x"].isna().tolist() == [True] * 70 + [False] * 3
    reader, numbers, points = read_c3d(tmp_path / "body.c3d")
    assert reader.get("POINT:LABELS2").string_array[-1].strip() == "face-299"
    assert numbers == [1, 2, 3] and reader.get("TRIAL:FIRST_FRAME").string_value == "70001"
    np.testing.assert_allclose(points[..., :3], joints, atol=1e-4)
