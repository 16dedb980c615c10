"""Synchronises a recording: by what its files say, by its sound, and by its 2D poses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mmpose_sfda.apis.rig_cameras import CameraTiming, Recording
from mmpose_sfda.geometry.cameras import Rig
from mmpose_sfda.geometry.clocks import Clock
from mmpose_sfda.io.rig_poses import RigPoses
from mmpose_sfda.io.sound import SOUND_RATE, read_sound
from mmpose_sfda.multiview.recorded import Recorded
from mmpose_sfda.multiview.synchronisation.clocks import REACH, Timing, synchronise
from mmpose_sfda.multiview.synchronisation.sound import delay_of
from mmpose_sfda.rig.diagnosis.diagnosis import Fault

type Guesses = dict[Clock, str]  # a camera's likely clocks, the likeliest first, and what gave each
_SECONDS, _MOST_REACH = 20, 3000  # searched to either side, and the most frames that makes
_SOURCES = dict(
    calibration="as the calibration says",
    rates="by the videos' frame rates",
    sound="by the sound",
    poses="by the poses",
)


def recorded_of(poses: RigPoses) -> Recorded:
    """The poses of cameras that are not yet synchronised, to be read as they are needed."""
    return Recorded(poses.numbers, poses.read_camera, len(poses.layout.keypoints))


def reach_of(fps: float | None) -> int:
    """How many frames a camera may be out of step, and still be found by its poses."""
    return int(np.clip(_SECONDS * (fps or 0), REACH, _MOST_REACH))


def _rates(recording: Recording) -> list[float]:
    """Each camera's frames for one of the first video's; 1 if the two never drift half a frame."""
    videos = {name: video for name, video in recording.videos.items() if video.fps}
    first = next((videos[name] for name in recording.rig.names if name in videos), None)
    rates = dict.fromkeys(recording.rig.names, 1.0)
    for name, video in videos.items():
        if first and abs(video.fps / first.fps - 1) * video.frames > 0.5:
            rates[name] = video.fps / first.fps
    return list(rates.values())


def _heard(recording: Recording) -> dict[str, float]:
    """By how many of its own frames each camera hears things later than the first."""
    first, *others = recording.rig.names
    videos = {name: each for name, each in recording.footage.items() if each.video}
    if first not in videos or (sound := read_sound(videos[first].path)) is None:
        return {}
    sounds = ((name, read_sound(videos[name].path)) for name in others if name in videos)
    delays = {name: delay_of(own, sound, SOUND_RATE) for name, own in sounds if own is not None}
    return {name: s * recording.videos[name].fps for name, s in delays.items() if s is not None}


def guess_clocks(
    recording: Recording, numbers: Sequence[np.ndarray], offsets: Mapping[str, int]
) -> list[Guesses]:
    """Each camera's likely clocks, before its poses are compared with the others'.

    Args:
        numbers: The frames that each camera has.
        offsets: The user's, which leave their cameras no other choice.
    """
    names, heard, guesses = recording.rig.names, _heard(recording), list[Guesses]()
    first = offsets.get(names[0], 0)
    # A calibration's clocks count by its own first camera, which this recording may lack.
    stored = {name: recording.stored.get(name, Clock()) for name in names}
    base = stored[names[0]]
    for name, rate, own in zip(names, _rates(recording), numbers):
        plain = (Clock(0, rate), "files" if rate == 1 else "rates")
        ratio = stored[name].rate / base.rate
        offset = stored[name].offset + (first - base.offset) * ratio
        listed = [plain, (Clock(), "files")]
        if name in recording.stored and (offset, ratio, stored[name].drops) != (0, 1, ()):
            listed.insert(0, (Clock(offset, ratio, stored[name].drops), "calibration"))
        if name in offsets:
            listed = [(Clock(offsets[name], rate), "option")]
        elif name != names[0]:
            # Sound takes 3 ms a metre, so it cannot overrule anything that is within a frame.
            late = heard.get(name, np.nan) + first * rate
            if abs(late - listed[0][0].offset) > 1:
                listed.insert(0, (Clock(round(late, 2), rate), "sound"))
            # Long takes at unknown rates, or files that are numbered from far apart.
            ratio = float(max(1, np.ptp(own)) / max(1, np.ptp(numbers[0])))
            for each in (rate, ratio):
                together = Clock(float(own[0] - (numbers[0][0] - first) * each), each)
                if (
                    np.abs(together.moments(own[[0, -1]]) - plain[0].moments(own[[0, -1]])).max()
                    > REACH
                ):
                    listed.append((together, "poses"))
        guesses.append({})
        for clock, source in listed:
            guesses[-1].setdefault(clock, source)
    return guesses


def fixed_views(guesses: Sequence[Guesses]) -> list[int]:
    """The cameras whose offset the user gave."""
    return [view for view, own in enumerate(guesses) if "option" in own.values()]


def with_sources(timings: Sequence[Timing], guesses: Sequence[Guesses]) -> list[CameraTiming]:
    """Each camera's timing with what gave it: one of its `guesses`, or else its poses."""
    return [
        CameraTiming(clock, own.get(clock, "poses"), confirmed)
        for (clock, confirmed), own in zip(timings, guesses)
    ]


def find_timing(
    rig: Rig, recorded: Recorded, guesses: Sequence[Guesses], fps: float | None
) -> list[CameraTiming]:
    """Each camera's clock: the first of its `guesses` that its poses allow, or a better one."""
    clocks = [list(own) for own in guesses]
    timings = synchronise(recorded, rig.cameras, clocks, fixed_views(guesses), reach_of(fps))
    return with_sources(timings, guesses)


def _described(clock: Clock) -> Iterator[str]:
    if clock.offset:
        when = "later" if clock.offset > 0 else "earlier"
        yield f"shows each moment {abs(clock.offset):.6g} frame(s) {when}"
    if clock.rate != 1:
        yield f"runs at {clock.rate:.6g} times the first camera's rate"
    for frame, count in clock.drops:
        yield f"{'dropped' if count > 0 else 'repeated'} {abs(count)} frame(s) near frame {frame}"


def set_timing(recording: Recording, timings: Sequence[CameraTiming]) -> None:
    """Record the cameras' clocks, and tell the user of those that are not plain."""
    recording.timing = dict(zip(recording.rig.names, timings))
    for name, (clock, by, _) in recording.timing.items():
        if by in _SOURCES and clock != Clock():
            recording.note(f"  {name} {', and '.join(_described(clock))} ({_SOURCES[by]})")
        if clock.drops:
            lost = ", and ".join(_described(replace(clock, offset=0, rate=1)))
            message = (
                f"Camera {name} {lost}. Its later frames were moved back into step. Check the "
                "camera's cable and disk."
            )
            recording.faults.append(Fault("dropped", (name,), message))
