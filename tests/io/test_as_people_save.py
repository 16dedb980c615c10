"""Each reader, on files as people and Windows save them, and on damaged ones."""

import json
import random
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.calibration import read_calibration
from mmpose_sfda.io.calibration.opencv import write_opencv_cameras
from mmpose_sfda.io.footage import find_footage, frame_numbers
from mmpose_sfda.io.images import read_image, write_image
from mmpose_sfda.io.pairing import pair
from mmpose_sfda.io.poses2d.json_files import read_mmpose_video, read_openpose
from mmpose_sfda.io.poses3d import Frame3D, json_writer, read_poses
from mmpose_sfda.io.videos import video_writer
from mmpose_sfda.synthetic.scenes import ring_rig


def alone(path):
    """A new folder that holds only this file."""
    return Path(shutil.copy(path, tempfile.mkdtemp(dir=path.parent))).parent


POSE = [[10.5, 20, 0.9], [30, 40, 0.5], [0, 0, 0]]
INSTANCE = dict(keypoints=[p[:2] for p in POSE], keypoint_scores=[p[2] for p in POSE])
CAMERA = dict(R=np.eye(3).tolist(), T=[0, 0, 1], fx=9, fy=9, cx=5, cy=4, k=[0] * 3, p=[0] * 2)
PERSON = dict(xyz=[[1, 2, 3], [None] * 3], scores=[1, 0])
FILES = dict(
    openpose=(
        dict(people=[dict(pose_keypoints_2d=np.ravel(POSE).tolist())]),
        lambda path: read_openpose(alone(path)).read(0).tolist(),
    ),
    mmpose=(
        [dict(frame_id=0, instances=[INSTANCE])],
        lambda path: read_mmpose_video(path).read(0).tolist(),
    ),
    coco=(
        dict(
            images=[dict(id=1, file_name="été\\a b.png")],
            annotations=[dict(image_id=1, bbox=[1, 2, 3, 4])],
        ),
        lambda path: [
            (c.path.name, [b.xyxy.tolist() for b in c.boxes or ()])
            for c in find_footage([path]).clips
        ],
    ),
    calibration=({"côté": CAMERA, "b": CAMERA}, lambda path: read_calibration(path).rig),
    poses3d=(
        dict(version=1, keypoints=["tête", "b"], frames=[dict(people=[PERSON])]),
        lambda path: repr(read_poses(path)),
    ),
)


@pytest.fixture
def folder(tmp_path):
    write_image(tmp_path / "Mes données/été/a b.png", np.zeros((8, 8, 3), np.uint8))
    return tmp_path / "Mes données"


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_from_notepad_and_powershell(folder, kind, encoding):
    contents, read = FILES[kind]
    (folder / "clean.json").write_text(json.dumps(contents))
    text = "\n" + json.dumps(contents, indent="\t", ensure_ascii=False) + "\n\n"
    (folder / "Essai é.JSON").write_text(text, encoding, newline="\r\n")
    assert read(folder / "Essai é.JSON") == read(folder / "clean.json")


def damaged(node, rng):
    if not isinstance(node, dict | list) or not node or rng.random() < 0.15:
        return rng.choice([None, "x", "", -1, 1e300, 10**30, [], {}, [[]], True, float("nan")])
    node, key = node.copy(), rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    node[key] = damaged(node[key], rng)
    if rng.random() < 0.1:
        del node[key]
    return node


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_any_damage_is_read_or_named(folder, kind):
    (contents, read), rng, refused = FILES[kind], random.Random(0), 0
    for _ in range(300):
        (folder / "damaged.json").write_text(json.dumps(damaged(contents, rng)))
        try:
            read(folder / "damaged.json")
        except InputError as error:
            refused += 1
            assert "damaged.json" in str(error)
    assert refused > 100


def test_pictures_with_accents_capitals_and_clutter(folder):
    image = np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8)
    write_image(folder / "Prise n°1.PNG", image)
    with video_writer(folder / "caméra 1.mp4", 25) as write:
        write(image), write(image)
    (folder / "caméra 1.mp4").rename(folder / "caméra 1.MOV")
    for name in ("Thumbs.db", "desktop.ini", "._Prise n°1.PNG"):
        (folder / name).write_text("x")
    footage = find_footage([folder])
    assert {clip.name: clip.frames for clip in footage.clips} == {
        "caméra 1.MOV": 2,
        "Prise n°1.PNG": 1,
        "été/a b.png": 1,
    }
    assert not footage.skipped and (read_image(folder / "Prise n°1.PNG") == image).all()


@pytest.mark.parametrize("seed", range(5))
def test_what_we_write_reads_back(folder, seed):
    rng = np.random.default_rng(seed)
    rig = ring_rig(int(rng.integers(2, 6)), (640, 480), *rng.uniform(100, 9000, 2))
    fisheye = rig.cameras.fisheye.bernoulli(0.5)
    terms = rig.cameras.distortion.normal_(0, 1e-3)
    terms[:, 4:] *= 1 - fisheye
    rig = type(rig)(
        ("yes", "007", "é: #", "null", "~")[: len(rig)], rig.cameras._replace(fisheye=fisheye)
    )
    write_opencv_cameras(folder / "a.yml", rig)
    again = read_calibration(folder / "a.yml", "mm", "z").rig
    assert again == rig and again.names == rig.names

    joints, scores = rng.normal(0, 1000, (3, 2, 3)), rng.random((3, 2))
    joints[0, 1] = np.nan
    with json_writer(folder / "a.json", ['"', "é"], None) as write:
        write(Frame3D(0, [0], joints[:1], scores[:1]))
        write(Frame3D(1, [0, 1], joints[1:], scores[1:]))
    names, *arrays = read_poses(folder / "a.json")
    assert names == ['"', "é"]
    np.testing.assert_allclose(np.dstack(arrays), np.dstack([joints, scores]), atol=0.01)


@pytest.mark.parametrize("seed", range(20))
def test_any_numbering_of_cameras_and_frames_is_understood(folder, seed):
    rng = random.Random(seed)
    numbers = rng.sample(range(30), rng.randint(2, 8))
    style = rng.choice(
        ["cam{}", "Cam_{:02}", "take 3 - caméra {}", "{:03}", "2024-05-01 cam{}_json"]
    )
    files = {number: style.format(number) for number in rng.sample(numbers, len(numbers))}
    assert pair([f"cam_{n:02}" for n in numbers], files) == {f"cam_{n:02}": n for n in numbers}
    first = rng.randrange(1000)
    frames = [n for n in range(first, first + 20) if rng.random() < 0.9]
    assert (
        frame_numbers([folder / f"{style.format(7)}_{n:0{seed % 7}}.png" for n in frames]) == frames
    )
