"""Synchronises and checks the rig of `adapt --calibration`, by the source model's poses."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.apis.inference import run_model
from mmpose_sfda.apis.rig_cameras import Recording
from mmpose_sfda.apis.rig_timing import find_timing, guess_clocks, set_timing
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.instances import Instances
from mmpose_sfda.io.rig_clips import RigClips
from mmpose_sfda.multiview.recorded import Recorded
from mmpose_sfda.rig.diagnosis.diagnosis import gross_fault

_MOMENTS, _FEWEST_MOMENTS = 24, 12  # by which the rig is checked


def _recorded(
    recording: Recording, clips: RigClips, model: Predictor, instances: Instances
) -> Recorded:
    """The model's poses. It runs only on the frames that are asked for."""
    count = len(model.names)

    def read(view: int, frames: Sequence[int]) -> list[np.ndarray]:
        rows, poses = instances.rows, np.zeros((0, count, 3))
        rows = rows[(clips.views[rows["clip"]] == view) & np.isin(clips.moments(rows), frames)]
        try:
            found = run_model(model, Instances(instances.footage, rows), "Synchronising")
            rows, poses = found.instances.rows, found.keypoints
        except InputError:  # those frames have no box, or are damaged
            rows = rows[:0]
        order = np.argsort(-poses[..., 2].sum(axis=1), kind="stable")
        numbers = clips.moments(rows)[order]
        return [poses[order[numbers == frame]] for frame in frames]

    footage = (recording.footage[name] for name in recording.rig.names)
    numbers = [own.video.numbers if own.video else np.sort([*own.images]) for own in footage]
    return Recorded(numbers, read, count)


def _check(recording: Recording, recorded: Recorded, names: Sequence[str]) -> None:
    """Stop if the rig has a fault by which its cameras would teach each other wrong keypoints."""
    clocks = [timing.clock for timing in recording.timing.values()]
    moments = clocks[0].moments(recorded.busy(0, _MOMENTS))
    if len(moments) < _FEWEST_MOMENTS:
        return
    poses = recorded.together(dict(enumerate(clocks)), moments)
    views = torch.from_numpy(poses).unbind(1)
    if fault := gross_fault(recording.rig, views, names[: recorded.keypoints], recording.sized):
        raise InputError(f"{fault.message} Or adapt without --calibration.")


def synchronised_clips(
    recording: Recording,
    offsets: Mapping[str, int],
    model: Predictor,
    instances: Instances,
    folder: Path,
) -> RigClips:
    """The clips of `instances`, on one clock. A run in `folder` keeps the clocks it began with.

    Args:
        offsets: The user's, by camera.
    """
    if (stored := folder / "rig.json").exists():
        return RigClips.read(stored)
    plain = RigClips.of(recording.rig, recording.footage, {}, instances.footage)
    recorded = _recorded(recording, plain, model, instances)
    guesses = guess_clocks(recording, recorded.numbers, offsets)
    fps = next((video.fps for video in recording.videos.values()), None)
    set_timing(recording, find_timing(recording.rig, recorded, guesses, fps))
    _check(recording, recorded, model.names)
    return plain._replace(clocks=tuple(timing.clock for timing in recording.timing.values()))
