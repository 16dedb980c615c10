"""Each reader of 2D poses, on files written as its tool writes them."""

import json
import os
import pickle
import random
import sys

import numpy as np
import pytest

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.poses2d import POSE_FORMATS, Poses2D, read_poses2d
from mmpose_sfda.io.rig_layouts import identify_layout, named_layout
from mmpose_sfda.skeletons.layout import Layout
from tests.rigs import human_poses, write_deeplabcut

NAMES = ["museau", "épaule", "tail base"]
NUMBERS = [3, 4, 10]
POSES = np.random.default_rng(0).uniform(0.1, [600, 400, 1], (3, 2, 3, 3)).round(3)
POSES[1, 1] = POSES[2, 0, 1] = np.nan  # an animal that is not seen, and a keypoint


def expected(frame, poses=POSES):
    return np.nan_to_num(poses[frame][np.isfinite(poses[frame]).any(axis=(1, 2))])


def assert_read(path, numbers=NUMBERS, poses=POSES, names=NAMES):
    found = read_poses2d(path)
    assert (list(found.layout.keypoints) if found.layout else None) == names
    for frame, number in enumerate(numbers):
        np.testing.assert_allclose(found.read(number), expected(frame, poses), atol=1e-3)
    assert found.span.stop == numbers[-1] + 1
    assert not any(len(found.read(n)) for n in range(-1, 15) if n not in numbers)
    return found


def save(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(contents))
    return path


@pytest.fixture
def table(tmp_path):
    return write_deeplabcut(tmp_path / "a.csv", dict(zip(NUMBERS, POSES)), NAMES)


SAVED_AS = dict(
    clean=lambda text: text,
    windows=lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    european=lambda text: text.replace(",", ";").replace(".", ","),
    tabs=lambda text: text.replace(",", "\t").replace("coords", "Coords"),
    titled=lambda text: "Mouse 7,day 2\n\n" + text.replace("\n", ",,\n,,,\n"),
    mirrored=lambda text: "\n".join(",".join(row.split(",")[::-1]) for row in text.split("\n")),
    reversed=lambda text: "\n".join(text.split("\n")[:4] + text.split("\n")[:3:-1]),
)


@pytest.mark.parametrize("style", SAVED_AS)
def test_deeplabcuts_csv_as_people_save_it(table, style):
    table.write_text(SAVED_AS[style](table.read_text("utf-8")), "utf-8", newline="")
    if style == "mirrored":
        assert_read(table, poses=POSES[:, ::-1, ::-1], names=NAMES[::-1])
    else:
        assert_read(table)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.encode("utf-16"), "as UTF-8"),
        (lambda text: text.rpartition(",")[0].encode(), "Line 7 of .* ends within"),
        (lambda text: text.replace("\n4,", "\n4,?").encode(), "Line 6 of .* in place of a number"),
        (lambda text: text.replace("\n4,", "\n3,").encode(), "frame 3 more than once"),
        (lambda text: text.replace("likelihood", "z").encode(), "3D poses"),
        (lambda text: text.replace("\n10,", "\n99999999,").encode(), "span over"),
        (lambda text: text.replace("\n3,", "\n3,1,").encode(), "Line 5 of .* more cells"),
        (lambda text: text.replace("\n4,", "\nmean,").encode(), "labelled 'mean'"),
        (lambda text: text.replace("coords", "axes").encode(), "header row `coords`"),
        (lambda _: b"time,x\n1,2\n", "Use one of: .*DeepLabCut's CSV.*SLEAP"),
    ],
)
def test_a_faulty_table_is_refused_by_its_cause(table, change, cause):
    table.write_bytes(change(table.read_text("utf-8")))
    with pytest.raises(InputError, match=cause):
        read_poses2d(table)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_table_with_any_damage_is_read_or_named(table):
    clean, rng, refused = table.read_text("utf-8"), random.Random(0), 0
    for _ in range(200):
        at = rng.randrange(len(clean))
        junk = rng.choice(["", ",", "\n", '"', "\0", "x", "1e99"])
        table.write_text(clean[:at] + junk + clean[at + rng.randrange(20) :], "utf-8")
        try:
            found = read_poses2d(table)
            assert all(np.isfinite(found.read(n)).all() for n in found.numbers)
        except InputError as error:
            refused += 1
            assert "a.csv" in str(error)
    assert refused > 100


def test_labels_are_numbered_by_their_images_and_landmarks_are_left_out(tmp_path):
    path = tmp_path / "CollectedData.csv"
    header = (
        "scorer,,,me,me,me,me\nindividuals,,,rat,rat,single,single\n"
        "bodyparts,,,nose,nose,corner,corner\ncoords,,,x,y,x,y\n"
    )
    path.write_text(header + "labeled-data,v1,img012.png,1,2,8,9\nlabeled-data,v1,img7.png,3,4,,\n")
    found = assert_read(path, [7, 12], np.array([[[[3, 4, 1.0]]], [[[1, 2, 1]]]]), ["nose"])
    assert "corner" in found.note
    path.write_text(path.read_text().replace("v1,img7", "v2,img7"))
    with pytest.raises(InputError, match=r"CollectedData.*several folders"):
        read_poses2d(path)


def pandas_file(table, layout):
    pandas, _ = pytest.importorskip("pandas"), pytest.importorskip("tables")
    frame = pandas.read_csv(table, header=[0, 1, 2, 3], index_col=0)
    frame.to_hdf(path := table.with_suffix(".h5"), key="df_with_missing", format=layout)
    return path


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layout", ["table", "fixed"])
def test_deeplabcuts_h5_as_pandas_writes_it(table, layout, monkeypatch):
    pytest.importorskip("h5py")
    assert_read(path := pandas_file(table, layout))
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(InputError, match=r"needs h5py.*\[hdf5\]"):
        read_poses2d(path)
    assert read_poses2d(path.parent).origin == table


@pytest.mark.filterwarnings("ignore")
def test_the_pickles_in_an_h5_file_never_run(table, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    h5py, path = pytest.importorskip("h5py"), pandas_file(table, "table")
    call = np.bytes_(pickle.dumps(MakesAFolder(), 0))
    with h5py.File(path, "r+") as file:
        file["df_with_missing"].attrs["info"] = call
    assert_read(path)
    with h5py.File(path, "r+") as file:
        file["df_with_missing/table"].attrs["values_block_0_kind"] = call
    with pytest.raises(InputError, match="not plain data"):
        read_poses2d(path)
    assert not (tmp_path / "ran").exists()


def test_a_small_h5_file_with_a_huge_array_is_refused(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("tracks", (1, 2, 1000, 10**9), "f8", chunks=(1, 2, 10, 10))
    with pytest.raises(InputError, match="over 2 GiB"):
        read_poses2d(tmp_path / "a.h5")


def sleap_labels(sio):
    skeleton, video = (
        sio.Skeleton([*NAMES], edges=[NAMES[:2]]),
        sio.Video("gone.mp4", open_backend=False),
    )
    tracks = [sio.Track("a"), sio.Track("b")]

    def predicted(pose, track):
        return sio.PredictedInstance.from_numpy(
            pose[:, :2], skeleton, point_scores=pose[:, 2], score=1, track=track
        )

    frames = [
        sio.LabeledFrame(
            video, n, [predicted(p, t) for p, t in zip(poses, tracks) if np.isfinite(p).any()]
        )
        for n, poses in zip(NUMBERS, POSES)
    ]
    return sio.Labels(frames)


@pytest.mark.parametrize("kind", ["project", "matlab", "standard"])
def test_sleaps_files_as_sleap_io_writes_them(kind, tmp_path):
    sio = pytest.importorskip("sleap_io")
    labels, poses = sleap_labels(sio), POSES.copy()
    poses[0, 0] = np.c_[POSES[0, 0, :, :2] + 5, np.ones(3)]  # a person corrects a prediction
    first = labels[0][0]
    labels[0].instances.append(
        sio.Instance.from_numpy(
            poses[0, 0, :, :2], first.skeleton, track=first.track, from_predicted=first
        )
    )
    if kind == "project":
        sio.save_slp(labels, str(path := tmp_path / "a.slp"))
    else:
        sio.save_analysis_h5(labels, str(path := tmp_path / "a.analysis.h5"), preset=kind)
    assert assert_read(path, poses=poses).layout.links == (tuple(NAMES[:2]),)


def test_a_sleap_project_of_two_videos_is_refused(tmp_path):
    sio = pytest.importorskip("sleap_io")
    frames = sleap_labels(sio).labeled_frames
    frames[0].video = sio.Video("other.mp4", open_backend=False)
    sio.save_slp(sio.Labels(frames), str(tmp_path / "a.slp"))
    with pytest.raises(InputError, match="several videos"):
        read_poses2d(tmp_path / "a.slp")


def instances(poses):
    return [dict(keypoints=p[:, :2].tolist(), keypoint_scores=p[:, 2].tolist()) for p in poses]


FRAME_FILES = dict(
    openpose=lambda poses: dict(people=[dict(pose_keypoints_2d=p.ravel().tolist()) for p in poses]),
    pose2sim_associated=lambda poses: dict(
        people=[{}, *(dict(pose_keypoints_2d=p.ravel().tolist()) for p in poses)]
    ),
    easymocap=lambda poses: dict(annots=[dict(personID=0, keypoints=p.tolist()) for p in poses]),
    mmpose=instances,
)


@pytest.mark.parametrize("tool", FRAME_FILES)
def test_a_file_for_each_frame_keeps_its_number(tool, tmp_path):
    for number, poses in zip(NUMBERS, POSES):
        save(tmp_path / f"json/walk2_{number}_cam1.json", FRAME_FILES[tool](poses))
    save(tmp_path / "json/settings_v2.json", dict(model="large"))
    assert_read(tmp_path, names=None)


@pytest.mark.parametrize("other", ["run_{}.json", "walk2_{}.json", "again/walk1_{}.json"])
@pytest.mark.parametrize("first", [0, 20])
def test_two_recordings_are_not_joined(other, first, tmp_path):
    for number in range(20):
        for name in (f"a/walk1_{number}.json", other.format(first + number)):
            save(
                tmp_path / ("a" if "/" not in name else "") / name,
                FRAME_FILES["openpose"](POSES[0]),
            )
    with pytest.raises(InputError, match=r"not frames of one|several recordings"):
        read_poses2d(tmp_path)


@pytest.mark.parametrize("name", ["{}.jpg", "clip3/frame_{:05}.png", None])
def test_alphapose_results_are_numbered_by_their_images(name, tmp_path):
    results = [
        dict(image_id=name.format(n) if name else n, keypoints=pose.ravel().tolist(), score=2.5)
        for frame, n in reversed(list(enumerate(NUMBERS)))
        for pose in expected(frame)
    ]
    assert_read(save(tmp_path / "alphapose-results.json", results), names=None)
    unnumbered = [each | dict(image_id=f"{word}.jpg") for each, word in zip(results, "abcde")]
    with pytest.raises(InputError, match="no frame number"):
        read_poses2d(save(tmp_path / "alphapose-results.json", unnumbered))


def test_a_part_of_mmposes_video_keeps_its_numbers(tmp_path):
    listed = [dict(frame_id=n, instances=instances(p)) for n, p in zip(NUMBERS, POSES)]
    assert_read(save(tmp_path / "a.json", listed), names=None)
    meta = dict(keypoint_id2name=dict(reversed(list(enumerate(NAMES)))), skeleton_links=[])
    demo = save(tmp_path / "b.json", dict(meta_info=meta, instance_info=listed))
    assert_read(demo, [2, 3, 9])  # the demo counts from 1


def test_a_new_format_is_one_function(tmp_path, monkeypatch):
    monkeypatch.setattr(POSE_FORMATS, "_formats", dict(POSE_FORMATS._formats))

    @POSE_FORMATS.register("Arrays", ".npy")
    def read(path):
        return Poses2D.of_array(path, NUMBERS, np.load(path), Layout.listed(NAMES))

    np.save(tmp_path / "a.npy", POSES)
    assert_read(tmp_path)


@pytest.mark.parametrize("name", ["coco", "openpose18", "body25", "body25b", "halpe26"])
def test_a_layout_is_known_by_the_bodies_proportions(name):
    layout, rng = named_layout(name), np.random.default_rng(0)
    poses = human_poses(layout.keypoints, 40, rng)
    assert identify_layout(poses) == layout
    legs = [any(w in k for w in ("knee", "ankle", "toe", "heel")) for k in layout.keypoints]
    assert identify_layout(poses * ~np.array(legs)[:, None]) == layout
    assert identify_layout(poses * 0) is None
    for _ in range(10):
        assert identify_layout(poses[:, rng.permutation(poses.shape[1])]) is None


def test_real_detections_are_body25s_and_another_order_is_no_guess(real_data):
    for view in "01234":
        poses = read_poses2d(real_data / "shelf/openpose" / view).sample()
        assert identify_layout(poses).name == "body25"
        human36m = [8, 9, 10, 11, 12, 13, 14, 8, 1, 0, 15, 5, 6, 7, 2, 3, 4]
        assert identify_layout(poses[:, human36m]) is None
