"""What `rig train --resume` accepts as the same command, and what it refuses."""

import hashlib
import json
import shutil

import numpy as np
import pytest

from mmpose_sfda.apis import export, rig_loading, rig_predict, rig_train, rig_training
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.videos import video_writer
from mmpose_sfda.rig.ray_net import RayNet
from mmpose_sfda_cli.main import main
from tests.rigs import SIZE, read_poses3d, stage, write_openpose

pytestmark = pytest.mark.usefixtures("few_scenes")

STAGE = stage(views=3, frames=12)


@pytest.fixture
def given(tmp_path):
    return STAGE.write_toml(tmp_path / "a.toml"), write_openpose(
        tmp_path / "in", STAGE.detections()
    )


def interrupt(*_, **__):
    raise KeyboardInterrupt


def stopped(owner, name, *arguments, **options):
    """Run `rig_train` until it calls the function `name` of `owner`."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, name, interrupt)
        rig_train(*arguments, **options)


def test_equal_options_resume_and_changed_files_do_not(given, tmp_path):
    out = tmp_path / "out"
    stopped(RayNet, "loss", *given, out, iters=1, fps=25, image_size=list(SIZE), units=None)
    (given[1] / "notes.txt").write_text("day 2")
    command = ["rig", "train", *map(str, given), "--out", str(out), "--iters", "1", "--resume"]
    main([*command, "--fps", "25.0", "--units", "m", "--offset", "cam_02=0"])
    assert rig_train(*given, out, iters=1, fps=25, resume=True)["steps"] == 1
    with pytest.raises(InputError, match="the options changed"):
        rig_train(*given, out, iters=1, fps=25, offsets={"cam_02": 1}, resume=True)
    with pytest.raises(InputError, match="the calibration changed"):
        rig_train(*given, out, iters=1, fps=25, units="cm", resume=True)
    next(given[1].glob("cam2_json/*")).write_text('{"people": []}')
    with pytest.raises(InputError, match="the input changed"):
        rig_train(*given, out, iters=1, fps=25, resume=True)


def as_version_1(out, calibration, source, options):
    """Replace `inputs.json` by the one that release 0.3.0 wrote for a run of one step."""

    def digest(text):
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    state = calibration.stat()
    record = {
        "version": 1,
        "the calibration": digest(repr([[(str(calibration), state.st_size, state.st_mtime_ns)]])),
        "the input": digest(repr([[str(source.resolve())]])),
        "the options": digest(repr([dict(sorted(options.items()))])),
        "the length or seed": digest("[Length(minutes=None, iters=1), 0]"),
    }
    (out / "inputs.json").write_text(json.dumps(record))


def test_a_run_of_release_0_3_resumes_however_it_was_begun(given, tmp_path):
    out, same = tmp_path / "out", dict(iters=1, fps=25, offsets={"cam_02": 1})
    stopped(RayNet, "loss", *given, out, **same)
    unset = "units up image_size cameras keypoints pose2d boxes detector categories"
    command_line = dict.fromkeys(unset.split(), "None")
    command_line |= dict(fps="25.0", offsets="[('cam_02', 1)]", min_score="0.3")
    for options in (command_line, dict(fps="25", offsets="{'cam_02': 1}", up="None")):
        as_version_1(out, *given, options)
        with pytest.raises(InputError, match="the options changed"):
            rig_train(*given, out, **same | dict(fps=30), resume=True)
        assert rig_train(*given, out, **same, resume=True)["steps"] == 1
    shutil.rmtree(given[1])
    assert rig_train(*given, out, **same, resume=True)["steps"] == 1


def test_a_run_that_stops_after_its_2d_model_keeps_those_poses(tiny, given, tmp_path):
    model = export(tiny.root / "run/run_config.py", tiny.checkpoint, tmp_path / "model")
    for view in "123":
        with video_writer(tmp_path / f"videos/cam{view}.mp4", 25) as write:
            write(np.zeros((*SIZE[::-1], 3), np.uint8))
    arguments = given[0], tmp_path / "videos", tmp_path / "out"
    options = dict(iters=1, pose2d=model, boxes="whole", resume=True)
    stopped(rig_loading, "write_text", *arguments, **options)  # as the 2D model ends
    stopped(rig_training, "check_recording", *arguments, **options)
    results = tmp_path / "out/poses2d/predictions.json"
    first = results.stat().st_ino, results.stat().st_mtime_ns
    stopped(
        rig_training, "check_recording", *arguments, **options | dict(pose2d=list(map(str, model)))
    )
    assert (results.stat().st_ino, results.stat().st_mtime_ns) == first
    (tmp_path / "videos/cam1.mp4").touch()
    stopped(rig_training, "check_recording", *arguments, **options)
    assert results.stat().st_mtime_ns > first[1]


def test_a_model_without_hands_or_names_serves_files_that_have_them(given, tmp_path):
    numbered = tmp_path / "numbered.py"
    names = {n: dict(name=f"keypoint_{n}") for n in range(18)}
    info = dict(dataset_name="numbered", keypoint_info=names, skeleton_info={})
    numbered.write_text(f"dataset_info = {info}")
    rig_train(*given, tmp_path / "model", iters=1, keypoints=numbered)
    for path in given[1].glob("*/*.json"):
        people = json.loads(path.read_text())["people"]
        people = [person | dict(hand_left_keypoints_2d=[1] * 63) for person in people]
        path.write_text(json.dumps(dict(people=people)))
    summary = rig_predict(*given, tmp_path / "out", model=tmp_path / "model")
    assert "left hand" in summary["inputs"][-1]
    assert read_poses3d(tmp_path / "out")[0]["keypoints"] == [f"keypoint_{n}" for n in range(18)]
