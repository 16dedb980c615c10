"""Each reader of labelled frames, on files that the tools' own libraries wrote."""

import json
import os
import random
import shutil
from collections import Counter

import cv2
import numpy as np
import pandas as pd
import pytest

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.labels import read_labels
from mmpose_sfda.io.labels.base import ABSENT, PRESENT, UNKNOWN, pictures
from mmpose_sfda.io.labels.prepared import PreparedLabels
from tests.films import film, number_in
from tests.labelled import NAMES, SIZE, picture, random_poses, write_table

POSES = random_poses(3)
POSES[1, 3] = np.nan
TABLE = "labeled-data/day1/CollectedData_me.csv"


def xy_of(frame):
    return np.where(frame.poses[..., 2:] == PRESENT, frame.poses[..., :2], np.nan)


def assert_read(*paths, poses=POSES):
    labels = read_labels(paths)
    assert list(labels.layout.keypoints) == NAMES
    assert len(labels.frames) == len(poses)
    for (frame, image), own in zip(pictures(labels.frames), poses):
        np.testing.assert_allclose(xy_of(frame)[0], own, atol=1e-3)
        assert (frame.poses[0, np.isnan(own[:, 0]), 2] == ABSENT).all()
        np.testing.assert_array_equal(image, picture(own))
    return labels


def test_a_deeplabcut_project_is_read_by_any_of_its_paths(tmp_path):
    write_table(tmp_path, POSES)
    write_table(tmp_path, POSES, "day1_cropped")
    (tmp_path / "config.yaml").write_text("skeleton:\n- [snout, leftear]\n- [snout, gone]\n")
    for path in ("labeled-data", "labeled-data/day1", TABLE, "config.yaml", "."):
        labels = assert_read(tmp_path / path)
    assert labels.layout.links == (("snout", "leftear"),)


@pytest.mark.parametrize("start", ["labeled-data\\day1\\", "C:\\old\\p\\labeled-data\\day1\\", ""])
def test_an_image_is_found_by_a_path_of_another_machine(tmp_path, start):
    table = write_table(tmp_path, POSES)
    table.set_axis([start + row[2] for row in table.index]).to_csv(tmp_path / TABLE, sep=";")
    assert_read(tmp_path)


def test_an_image_of_the_same_name_in_another_folder_is_never_taken(tmp_path):
    both = pd.concat([write_table(tmp_path, POSES), write_table(tmp_path, POSES + 1, "day2")])
    both.to_csv(tmp_path / TABLE)
    shutil.rmtree(tmp_path / "labeled-data/day2")
    read = [image is not None for _, image in pictures(read_labels([tmp_path]).frames)]
    assert read == [True] * 3 + [False] * 3


@pytest.mark.parametrize("newer", ["h5", "csv"])
def test_of_two_twin_tables_the_later_counts(tmp_path, newer):
    pytest.importorskip("tables")
    table = write_table(tmp_path, POSES)
    (table + (newer != "csv")).to_csv(tmp_path / TABLE)
    (table + (newer != "h5")).to_hdf((tmp_path / TABLE).with_suffix(".h5"), key="df_with_missing")
    os.utime((tmp_path / TABLE).with_suffix(".csv" if newer == "h5" else ".h5"), (9, 9))
    assert_read(tmp_path)


def test_several_animals_are_several_bodies(tmp_path):
    poses = np.stack([POSES, POSES[::-1]], axis=1)
    poses[0, 0] = poses[2] = np.nan
    write_table(tmp_path, poses)
    labels = read_labels([tmp_path])
    np.testing.assert_allclose(xy_of(labels.frames[0]), poses[0, 1:], atol=1e-3)
    np.testing.assert_allclose(xy_of(labels.frames[1]), poses[1], atol=1e-3)
    assert labels.left_out == {"with no label": 1}


def test_lightning_pose_says_which_keypoints_are_hidden(tmp_path):
    (tmp_path / "CollectedData.csv").write_text(
        "scorer,a,a,a,a,a,a\nbodyparts,nose,nose,nose,paw,paw,paw\ncoords,x,y,visible,x,y,visible\n"
        + "".join(f"labeled-data/{n}.png,1,2,2,3,4,{n}\n" for n in range(3))
    )
    assert [f.poses[0, 1, 2] for f in read_labels([tmp_path]).frames] == [UNKNOWN, ABSENT, PRESENT]


def test_files_are_joined_by_name_and_what_one_lacks_is_unknown(tmp_path):
    write_table(tmp_path / "a", POSES)
    write_table(tmp_path / "b", POSES[:1, :3], names=["Ear_R", "paw", "Snout"])
    write_table(tmp_path / "c", POSES[:1, :1], names=["wing"])
    labels = read_labels([tmp_path / "a", tmp_path / "b", tmp_path / "a" / TABLE])
    assert labels.layout.keypoints == (*NAMES, "paw")
    assert labels.left_out == {"labelled again elsewhere": 3}
    assert labels.frames[0].poses[0, :, 2].tolist() == [PRESENT] * 4 + [UNKNOWN]
    np.testing.assert_allclose(xy_of(labels.frames[3])[0, [2, 4, 0]], POSES[0, :3], atol=1e-3)
    assert labels.frames[3].poses[0, [1, 3], 2].tolist() == [UNKNOWN] * 2
    with pytest.raises(InputError, match="names none of the keypoints"):
        read_labels([tmp_path / "a", tmp_path / "c"])


def write_coco(folder):
    write_table(folder, POSES)
    images = [dict(id=n, file_name=f"labeled-data/day1/img00{n}.png") for n in range(3)]
    points = np.nan_to_num(np.dstack([POSES, 2 * np.isfinite(POSES[..., 0])])).reshape(3, -1)
    annotations = [dict(id=n, image_id=n, keypoints=points[n].tolist()) for n in range(3)]
    categories = [dict(id=1, keypoints=NAMES, skeleton=[[1, 4]])]
    coco = dict(images=images, annotations=annotations, categories=categories)
    (folder / "a.json").write_text(json.dumps(coco))
    return folder / "a.json"


def test_coco_links_count_from_one(tmp_path):
    assert assert_read(write_coco(tmp_path)).layout.links == (("snout", "tail base"),)


@pytest.mark.parametrize("embed", [False, True])
def test_a_sleap_project_is_read_after_it_has_moved(tmp_path, embed):
    sio = pytest.importorskip("sleap_io")
    write_table(tmp_path / "old", POSES)
    video = sio.Video.from_filename(sorted(map(str, tmp_path.glob("old/*/*/*.png"))))
    skeleton = sio.Skeleton([*NAMES], [("snout", "leftear")])
    guess = [sio.PredictedInstance.from_numpy(POSES[0] + 5, skeleton, score=1) for _ in POSES]
    frames = [
        sio.LabeledFrame(video, n, [guess[n], sio.Instance.from_numpy(own, skeleton)])
        for n, own in enumerate(POSES[:2])
    ]
    project = sio.Labels([*frames, sio.LabeledFrame(video, 2, guess[2:])])
    sio.save_slp(project, str(tmp_path / "old/a.slp"), embed=embed, verbose=False)
    (tmp_path / "old").rename(tmp_path / "new")
    if embed:
        shutil.rmtree(tmp_path / "new/labeled-data")
    labels = assert_read(tmp_path / "new/a.slp", poses=POSES[:2])
    assert labels.left_out == {"model-labelled and not corrected": 1}


def test_sleap_counts_the_frames_that_a_video_has(tmp_path):
    sio = pytest.importorskip("sleap_io")
    path = film(tmp_path / "a.mp4", [*range(10), *range(20, 30)])
    video, skeleton = sio.Video(str(path), open_backend=False), sio.Skeleton([*NAMES])
    frames = [
        sio.LabeledFrame(video, n, [sio.Instance.from_numpy(POSES[0], skeleton)])
        for n in (12, 3, 99)
    ]
    sio.save_slp(sio.Labels(frames), str(tmp_path / "a.slp"))
    images = [image for _, image in pictures(read_labels([tmp_path / "a.slp"]).frames)]
    assert [None if image is None else number_in(image) for image in images] == [3, 22, None]


def test_missing_pictures_are_counted_and_shrunken_ones_refused(tmp_path):
    write_table(tmp_path, POSES)
    frames, lost = read_labels([tmp_path]).frames, Counter()
    frames[0].path.unlink()
    assert PreparedLabels.of(frames, tmp_path, lost).sizes.tolist() == [list(SIZE)] * 2
    assert list(lost.values()) == [1]
    for frame in frames:
        cv2.imwrite(str(frame.path), picture()[::4, ::4])
    with pytest.raises(InputError, match=r"outside their pictures.* 40x30"):
        PreparedLabels.of(frames, tmp_path, lost)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "scorer,a,a\nbodyparts,n,n\ncoords,x,y\n0,1,2\n", "which is no image"),
        ("a.csv", "scorer,a,a\nbodyparts,n,n\ncoords,x,y\na.png,,\n", "No keypoint is labelled"),
        ("a.json", '{"images": [], "annotations": []}', "labels no keypoint"),
        ("a.json", "[]", "not a COCO annotation file"),
        ("a.txt", "x", "Use one of: .*SLEAP"),
        ("config.yaml", "Task: a", "has no labels yet"),
    ],
)
def test_a_file_without_labels_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_labels([tmp_path / name])


def test_a_damaged_file_is_read_or_refused(tmp_path):
    rng = random.Random(0)
    for path in (write_coco(tmp_path), tmp_path / TABLE):
        whole = path.read_text()
        for _ in range(150):
            at = rng.randrange(len(whole))
            patch = rng.choice(["", "-", "9e99", ",", '"', "\n", "[]", "null", "0"])
            path.write_text(whole[:at] + patch + whole[at + rng.randrange(4) :])
            try:
                frames = read_labels([path]).frames
            except InputError as error:
                assert path.name in str(error)
            else:
                assert all(np.isfinite(frame.poses).all() for frame in frames)
