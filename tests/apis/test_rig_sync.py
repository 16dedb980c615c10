"""Synchronisation: by the poses, by the videos' rates and sound, and by a calibration's clocks."""

import json
from fractions import Fraction

import av
import numpy as np
import pytest

from mmpose_sfda.apis import rig_check, rig_predict
from mmpose_sfda.apis.rig_loading import RigOptions
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.clocks import Clock, poses_at
from mmpose_sfda.io.calibrated_rig import read_clocks, write_calibrated_rig
from mmpose_sfda.io.calibration import read_calibration
from mmpose_sfda.io.videos import read_frames
from mmpose_sfda.multiview.synchronisation.clocks import synchronise
from mmpose_sfda.multiview.synchronisation.sound import delay_of
from tests.motion import NAMES, Scene, recorded
from tests.rigs import write_deeplabcut

FRAMES = np.arange(150)


def written(folder, scene, moments, clocks=None):
    """The calibration and the folder of a take, in which each camera shows its `moments`."""
    for view, own in enumerate(moments):
        frames = dict(enumerate(scene.film(view, own)))
        write_deeplabcut(folder / f"in/cam{view + 1}.csv", frames, NAMES)
    write_calibrated_rig(folder / "rig.toml", scene.rig, clocks or [Clock()] * len(moments), 1)
    return folder / "rig.toml", folder / "in"


def test_a_clock_and_its_inverse_agree():
    assert Clock(3, 1, ((10, 2),)).nearest(range(5, 11)).tolist() == [8, 9, -1, -1, 10, 11]
    assert Clock(1, 2).covered(np.arange(6)).tolist() == [0, 1, 2]
    rng, frames = np.random.default_rng(0), np.arange(100)
    for _ in range(50):
        drops = zip(np.sort(rng.choice(frames[1:], 3, False)), rng.integers(1, 9, 3))
        clock = Clock(rng.uniform(-50, 50), rng.uniform(0.3, 3), tuple(drops))
        np.testing.assert_allclose(clock.frames(clock.moments(frames)), frames, atol=1e-9)


def test_poses_between_two_frames_follow_their_own_body():
    body = np.array([[0.0, 0, 1], [0, 100, 1], [40, 50, 1]])
    far, step = np.add(body, (500, 0, 0)), np.array([8, 0, 0])
    frames = {0: np.array([body, far]), 1: np.array([far - step, (body + step) * [[1], [1], [0]]])}
    found = poses_at(frames.__getitem__, 0.25)
    assert found[..., 0].tolist() == [[2, 2, 40], [498, 498, 538]]


@pytest.mark.parametrize(
    "moments",
    [
        [FRAMES, FRAMES + 70, FRAMES - 2.4],
        [FRAMES, np.arange(125) * 1.2 + 9, np.arange(300) / 2 - 20],
        [FRAMES, FRAMES + 30 * (FRAMES >= 90), FRAMES + 2 * (FRAMES >= 50)],
        [FRAMES + 5 * (FRAMES >= 70), FRAMES + 11, FRAMES],
        [np.arange(4000), np.arange(4000) * 1.001 - 150 + 40 * (np.arange(4000) > 3000)],
    ],
    ids=["offsets", "rates", "drops", "the first drops", "a long take"],
)
def test_the_poses_give_each_frames_moment(moments):
    scene = Scene.of(len(moments), frames=len(moments[0]))
    views = [scene.film(view, own) for view, own in enumerate(moments)]
    timings = synchronise(recorded(views), scene.rig.cameras, [[Clock()]] * len(views))
    for (clock, confirmed), own in zip(timings, moments):
        errors = np.abs(clock.moments(range(len(own))) - own)
        assert confirmed and (errors > 0.25).sum() <= 1, clock


def test_a_rig_in_step_or_at_rest_or_badly_calibrated_is_left_as_it_is():
    scene = Scene.of(3)
    moving, resting = (
        recorded([scene.film(v, m, 4) for v in range(3)]) for m in (FRAMES, [5] * 99)
    )
    cameras = scene.rig.cameras
    bumped = cameras._replace(principal=cameras.principal + cameras.principal.new([[0], [25], [0]]))
    for poses, rig in [(moving, cameras), (resting, cameras), (moving, bumped)]:
        timings = synchronise(poses, rig, [[Clock()]] * 3)
        assert [each.clock for each in timings] == [Clock()] * 3
        assert timings[2].confirmed == (poses is moving)


def test_results_count_frames_by_the_first_camera(tmp_path):
    scene = Scene.of(3, people=1)
    given = written(tmp_path, scene, [FRAMES, FRAMES - 20.5, np.arange(75) * 2 + 6])
    summary = rig_predict(*given, tmp_path / "out", fps=30)
    assert "cam3 shows each moment 3 frame(s) earlier, and runs at 0.5" in summary["inputs"][-1]
    frames = json.loads((tmp_path / "out/poses3d.json").read_text())["frames"]
    assert [each["frame"] for each in frames] == FRAMES.tolist() and not summary["faults"]
    found = np.array([each["people"][0]["xyz"] for each in frames], float)
    assert np.nanmedian(np.linalg.norm(found - scene.joints(FRAMES)[:, 0], axis=-1)) < 15


def test_a_drop_is_reported_and_an_option_is_obeyed(tmp_path):
    given = written(tmp_path, Scene.of(3), [FRAMES, FRAMES + 6 * (FRAMES >= 100), FRAMES + 9])
    summary = rig_check(*given, tmp_path / "out")
    said = " ".join(fault["message"] for fault in summary["faults"])
    assert not summary["passed"] and "cam2 dropped 6 frame(s) near frame 100" in said
    options = RigOptions(offsets={"cam3": -8})
    assert options.poses(options.open(*given), tmp_path / "unused").offsets[2] == -8


def timing_of(given, folder):
    recording = RigOptions().open(*given)
    poses = RigOptions().poses(recording, folder)
    return recording, poses, [(each.clock, each.by) for each in recording.timing.values()]


def test_a_calibrations_clocks_hold_unless_the_take_contradicts_them(tmp_path):
    scene, clocks = Scene.of(3), [Clock(), Clock(4.5), Clock(-7)]
    resting = written(tmp_path / "a", scene, [[0] * 40] * 3, clocks)
    assert [clock for clock, _ in timing_of(resting, tmp_path)[2]] == clocks
    (resting[1] / "cam1.csv").rename(tmp_path / "cam1.csv")
    assert [clock for clock, _ in timing_of(resting, tmp_path)[2]] == [Clock(), Clock(-11.5)]
    another = written(tmp_path / "b", scene, [FRAMES, FRAMES, FRAMES - 3], clocks)
    assert timing_of(another, tmp_path)[2][1:] == [(Clock(), "files"), (Clock(3), "poses")]


def test_the_written_calibration_is_read_back(tmp_path):
    rig, path = Scene.of(2, k1=-0.1).rig, tmp_path / "rig.toml"
    rig = type(rig)(('left "é".1', "b"), rig.cameras)
    clocks = [Clock(), Clock(-2.5, 0.5, ((7, 3),))]
    write_calibrated_rig(path, rig, clocks, 1.5)
    found = read_calibration(path)
    assert (found.format, found.rig.names) == ("Pose2Sim", rig.names)
    for ours, theirs in zip(found.rig.cameras, rig.cameras):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)
    assert list(read_clocks(path).values()) == clocks
    for wrong in ("nan", '"soon"', "[1]"):
        (tmp_path / "b.toml").write_text(path.read_text("utf-8").replace("-2.5", wrong), "utf-8")
        with pytest.raises(InputError, match="frame_offset"):
            read_clocks(tmp_path / "b.toml")


def film_with_sound(path, sound, fps, frames):
    """Each frame's grey is twice its number."""
    with av.open(path, "w") as container:
        video = container.add_stream("libx264", fps, dict(preset="ultrafast"))
        video.width, video.height = 64, 36
        audio = container.add_stream("aac", 16000, layout="mono")
        for number in range(frames):
            frame = av.VideoFrame.from_ndarray(np.full((36, 64, 3), 2 * number, np.uint8), "bgr24")
            frame.pts, frame.time_base = number, Fraction(1, fps)
            container.mux(video.encode(frame))
        samples = av.AudioFrame.from_ndarray(sound[None].astype(np.float32), "fltp", "mono")
        samples.sample_rate, samples.pts = 16000, 0
        container.mux([*audio.encode(samples), *audio.encode(), *video.encode()])


def test_sound_and_frame_rates_time_a_take_in_which_nobody_moves(tmp_path):
    rng = np.random.default_rng(0)
    given = written(tmp_path, Scene.of(3), [[0] * 50, [0] * 100, [0] * 50])
    room = rng.normal(0, 0.1, 64000) * (rng.random(80) < 0.3).repeat(800)
    for view, (start, fps) in enumerate([(16000, 25), (6400, 50), (16100, 25)]):
        sound = room[start : start + 32000] + rng.normal(0, 0.03, 32000)
        film_with_sound(given[1] / f"cam{view + 1}.mp4", sound, fps, 2 * fps)
    recording, poses, found = timing_of(given, tmp_path)
    assert [by for _, by in found] == ["files", "sound", "files"] and poses.fps == 25
    assert found[1][0].rate == 2 and found[1][0].offset == pytest.approx(30, abs=0.05)
    [image] = recording.footage["cam2"].read(range(10, 11))
    assert np.array_equal(image, next(read_frames(given[1] / "cam2.mp4", [50])))
    assert delay_of(rng.normal(size=9000), rng.normal(size=9000), 8000) is None


@pytest.mark.parametrize("views", ["13", "34"])
def test_people_whom_one_real_camera_misses_cause_no_drops(real_data, views, tmp_path):
    shelf = real_data / "shelf"
    cameras = {view: shelf / "openpose" / view for view in views}
    options = RigOptions(image_size=(1032, 776), cameras=cameras)
    options.poses(recording := options.open(shelf / "calibration_shelf.json", None), tmp_path)
    assert [each.clock for each in recording.timing.values()] == [Clock(), Clock()]
