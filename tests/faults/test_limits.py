"""Input that is too large or too deep is refused, in a process with little memory and time."""

import json
import pickle
import struct
import zlib

import numpy as np
import pytest
import torch

from mmpose_sfda.adaptation.datasets.stored_crops import StoredCropDataset
from mmpose_sfda.apis import adapt, export, predict, rig_predict
from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.calibration import read_calibration
from mmpose_sfda.io.files import read_json, write_json
from mmpose_sfda.io.poses3d import read_poses
from mmpose_sfda.io.results import read_summary
from mmpose_sfda.io.rig_clips import RigClips
from mmpose_sfda.skeletons.animals import ANIMAL18
from tests.rigs import stage, write_openpose
from tests.tiny import python

CAPPED = """
import json, resource, signal, sys, time
from pathlib import Path
from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.errors import InputError
from mmpose_sfda.io import arrays, poses2d
from mmpose_sfda.io.calibration import read_calibration
from mmpose_sfda.io.footage import find_footage
from mmpose_sfda.io.images import read_image
from mmpose_sfda.io.videos import describe
readers = dict(
    coco=lambda path: find_footage([path]), calibration=read_calibration, image=read_image,
    poses=poses2d.read_poses2d, array=arrays.read_npy, pickle=arrays.read_pickle,
    checkpoint=load_checkpoint, video=describe,
)
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (1 << 30),) * 2)
said = {}
for path in sorted(Path(sys.argv[1]).iterdir()):
    print(path.name, flush=True)
    signal.setitimer(signal.ITIMER_PROF, 10)  # seconds of processor time, then death
    try:
        said[path.name] = repr(type(readers[path.name.partition("_")[0]](path)))
    except InputError as error:
        said[path.name] = str(error).replace(sys.argv[1], "")[:1000]
print(json.dumps(said))
"""


def png(width, height):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(bytes(9)))


def poses(frame, keypoints):
    pose = dict(keypoints=[[1, 1]] * keypoints, keypoint_scores=[1] * keypoints)
    return json.dumps([dict(frame_id=n, instances=[pose]) for n in (0, frame)])


def test_oversized_and_nested_input_is_refused_under_a_cap(tmp_path):
    deep, laughs = "[" * 1_000_000 + "]" * 1_000_000, "a0: &a0 [1, 1]\n"
    laughs += "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    doubling = b"c_codecs\nencode\n(" * 40 + b"C\x01a" + b"Vhex\ntR" * 40 + b"."
    files = {
        "coco_deep.json": (deep, "nested too deeply"),
        "coco_huge.json": (3 << 30, "over 2 GiB"),
        "calibration_deep.json": (deep, "nested too deeply"),
        "calibration_deep.toml": (f"a = {deep}", "nested"),
        "calibration_dotted.toml": ("a." * 1_000_000 + "a = 1", "nested"),
        "calibration_deep.yml": (f"a: {deep}", "nested"),
        "calibration_laughs.yml": (laughs, "aliases"),
        "calibration_huge.toml": (1 << 30, "over 4 MiB"),
        "image_huge.png": (png(100_000, 100_000), "megapixels"),
        "image_large.png": (png(13_000, 13_000), "megapixels"),
        "poses_deep.json": (deep, "nested too deeply"),
        "poses_long.json": (poses(10**15, 3), "10,000,000 frames"),
        "poses_wide.json": (poses(1, 100_000), "over 1000 keypoints"),
        "pickle_doubling.pkl": (doubling, "Cannot use"),
        "pickle_laughs.pkl": (b"]" + b"2\x86" * 60 + b".", "unfolds"),
        "pickle_deep.pkl": (b"]" * 100_000 + b"a" * 99_999 + b".", "nested too deeply"),
        "pickle_hollow.pkl": (pickle.dumps(np.zeros((10**12, 0))), "unfolds"),
        "pickle_long.pkl": (b"\x8e" + struct.pack("<Q", 1 << 40) + b".", "Cannot use"),
        "checkpoint_doubling.pth": (b"\x80\x02" + doubling, "damaged"),
        "checkpoint_empty.pth": (5 << 30, "damaged"),
        "video_huge.avi": (b"YUV4MPEG2 W15000 H15000 F25:1\nFRAME\n", "megapixels"),
        "array_huge.npy": (b"", "Cannot use"),
    }
    for name, (contents, _) in files.items():
        with (tmp_path / name).open("wb") as file:
            if name == "array_huge.npy":
                header = dict(descr="<f8", fortran_order=False, shape=(10**6, 10**6))
                np.lib.format.write_array_header_1_0(file, header)
            elif isinstance(contents, int):
                file.truncate(contents)
            else:
                file.write(contents.encode() if isinstance(contents, str) else contents)
    (folder := tmp_path.joinpath("coco_folders", *"a" * 70)).mkdir(parents=True)
    files[folder.parents[69].name] = None, "64 levels"
    said = json.loads(python("-c", CAPPED, tmp_path).splitlines()[-1])
    assert {
        n: said[n] for n, (_, cause) in files.items() if cause not in said[n] or n not in said[n]
    } == {}


def test_every_stored_format_has_a_version_and_a_later_one_is_refused(tiny, tmp_path):
    model = export(tiny.root / "run/run_config.py", tiny.checkpoint, tmp_path / "model")
    scene, run = stage(views=2, frames=2), tmp_path / "run"
    calibration = scene.write_toml(tmp_path / "rig.toml")
    rig_predict(calibration, write_openpose(tmp_path / "in", scene.detections()), tmp_path / "3d")
    given = *model, tiny.root / "target/val.json"
    predict(*given, tmp_path / "2d")
    adapt(*given, run, iters=1)
    RigClips(read_calibration(calibration).rig, np.zeros(1, int), np.zeros(1, int)).write(
        run / "rig.json"
    )
    assert read_json(run / "guard.json")["version"] == 1
    for path, read in {
        tmp_path / "3d/poses3d.json": read_poses,
        tmp_path / "2d/summary.json": lambda path: read_summary(path.parent),
        run / "rig.json": RigClips.read,
        run / "inputs.json": lambda _: adapt(*given, run, iters=1, resume=True),
    }.items():
        read(path)
        later = read_json(path)["version"] + 1
        write_json(path, read_json(path) | dict(version=later))
        with pytest.raises(InputError, match=rf"{path.name} is in format version {later}.*Upgrade"):
            read(path)
    np.savez(run / "crops.npz", **dict(np.load(run / "crops.npz")) | dict(version=2))
    with pytest.raises(InputError, match="format version 2"):
        StoredCropDataset(str(run / "crops.npz"), ANIMAL18.metainfo())
    checkpoint = load_checkpoint(run / "iter_1.pth")
    checkpoint["meta"]["mmpose_sfda_format"] += 1
    torch.save(checkpoint, run / "iter_1.pth")
    with pytest.raises(InputError, match="format version 3"):
        load_checkpoint(run / "iter_1.pth")
