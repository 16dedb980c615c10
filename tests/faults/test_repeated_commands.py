"""What a command finds of an earlier try: cut files, leftovers, caches and fingerprints."""

import errno
from unittest.mock import Mock

import numpy as np
import pytest

from mmpose_sfda.apis import export, exports, labels
from mmpose_sfda.apis.rig_checking import stop_if_misread
from mmpose_sfda.apis.rig_loading import RigOptions
from mmpose_sfda.apis.rig_resuming import fingerprints
from mmpose_sfda.apis.run_folder import RunFolder, skew_record
from mmpose_sfda.apis.running import Length
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.footage import Clip
from mmpose_sfda.io.labels import LabelledFrame, Labels
from mmpose_sfda.io.labels.base import MISSING, poses_of
from mmpose_sfda.io.labels.suggestions import Suggestion, write_projects
from mmpose_sfda.io.results import check_unused, mark_results
from mmpose_sfda.io.track_files import TRACK_FORMATS, VideoPoses
from mmpose_sfda.rig.diagnosis.diagnosis import Fault
from mmpose_sfda.skeletons.layout import Layout
from tests.faults.test_interruptions import disk
from tests.labelled import NAMES, picture, random_poses, write_table
from tests.rigs import stage, write_openpose

POSES = np.dstack([random_poses(3), np.ones((3, 4))])


@pytest.mark.parametrize("suffix", ["h5", "slp"])
def test_a_full_disk_leaves_no_cut_hdf5_file(suffix, tmp_path):
    for package in TRACK_FORMATS[suffix].needs:
        pytest.importorskip(package)
    clip = Mock(Clip, path=tmp_path / "a.mp4", frames=3)
    poses = VideoPoses(clip, np.arange(3), np.zeros(3, int), POSES, NAMES, [])
    with disk() as fill, pytest.raises(OSError, match=rf"a\.{suffix}"):
        fill(6000)
        TRACK_FORMATS[suffix].write(tmp_path / f"a.{suffix}", poses)
    assert list(tmp_path.iterdir()) == []


def test_a_failed_export_leaves_nothing_in_the_way(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(exports, "write_config", Mock(side_effect=OSError(errno.ENOSPC, "Full")))
    with pytest.raises(OSError, match="Full"):
        export(tiny.root / "run/run_config.py", tiny.checkpoint, tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_what_suggest_and_rig_calibrate_left_unfinished_is_set_aside(tmp_path):
    write_table(mark_results(tmp_path), POSES[:1, :, :2])
    frame = Suggestion(tmp_path / "labeled-data/day1/img000.png", (160, 120), POSES[:1])
    write_projects(tmp_path, [frame], Layout.listed(NAMES))
    for name in ("suggested.png", "calibration.toml", "rig.png"):
        (tmp_path / name).touch()
    assert not list(check_unused(tmp_path).glob("[!.]*"))
    assert (tmp_path / ".unfinished/labeled-data/day1/CollectedData_me.csv").exists()


def test_cached_labels_read_no_picture_and_follow_their_boxes(tmp_path, monkeypatch):
    boxes, load = np.array([[0.0, 0, 99, 99]]), Mock(return_value=picture())
    frames = [
        LabelledFrame(tmp_path / "a.slp", poses_of(POSES[:1, :, :2]), 0, boxes, load),
        LabelledFrame(tmp_path / "absent.png", poses_of(POSES[:1, :, :2])),
    ]
    monkeypatch.setattr(labels, "read_labels", lambda _: Labels(Layout.listed(NAMES), frames))
    (coco, first), (again, second) = labels._as_coco("a"), labels._as_coco("a")
    assert again == coco and first.left_out == second.left_out == {MISSING: 1}
    assert load.call_count == 1
    written, copy = coco.stat().st_mtime_ns, coco.with_name("000000.png")
    copy.unlink()
    assert labels._as_coco("a")[0].stat().st_mtime_ns == written and copy.exists()
    boxes += 1
    assert labels._as_coco("a")[0] != coco


def test_a_resume_notices_another_skew_and_takes_runs_that_stored_none(tmp_path):
    scene, options = stage(views=2, frames=2), RigOptions()
    source = write_openpose(tmp_path / "in", scene.detections())
    recording = options.open_usable(scene.write_toml(tmp_path / "a.toml"), source)
    before = fingerprints(recording, options, Length.of(None, 1, 1), 0)
    recording.rig.cameras.skew[0] = 0.01
    after = fingerprints(recording, options, Length.of(None, 1, 1), 0)
    earlier = {k: v for k, v in before.items() if k not in skew_record(recording.rig.cameras)}
    for name, record in dict(new=before, old=earlier).items():
        with RunFolder(tmp_path / name, resume=True).claimed(record) as folder:
            (folder / "run_config.py").touch()
        assert RunFolder(folder, resume=True).finished(before) is None
    assert RunFolder(tmp_path / "old", resume=True).finished(after) is None
    with pytest.raises(InputError, match="skew changed"):
        RunFolder(tmp_path / "new", resume=True).finished(after)


def test_a_faults_option_decides_whether_it_stops_a_command():
    stop_if_misread([Fault("footage", (), "Camera --units=mm.mp4 is cut off.")], RigOptions())
    fault = Fault("up", (), "People lie down.", option="up")
    stop_if_misread([fault], RigOptions(up="z"))
    with pytest.raises(InputError, match="name it with --up"):
        stop_if_misread([fault], RigOptions(units="m"))
