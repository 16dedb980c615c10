"""From a lab's labelled frames to a first model, in one call."""

import contextlib
import hashlib
import math
import shutil
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, cast

import numpy as np

from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.apis import held_out
from mmpose_sfda.apis.first_training import FirstTraining
from mmpose_sfda.apis.held_out import HeldOut
from mmpose_sfda.apis.isolation import isolated
from mmpose_sfda.apis.predicting import Inputs, as_list
from mmpose_sfda.apis.run_folder import RunFolder, fingerprint
from mmpose_sfda.apis.running import Length
from mmpose_sfda.apis.unlabelled_footage import adapt_first_model
from mmpose_sfda.compat.devices import on_device
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.backbones import read_backbone
from mmpose_sfda.io.files import atomic
from mmpose_sfda.io.footage import find_footage
from mmpose_sfda.io.labels import Labels, read_labels
from mmpose_sfda.io.labels.base import PRESENT
from mmpose_sfda.io.labels.prepared import PreparedLabels
from mmpose_sfda.io.results import write_summary
from mmpose_sfda.skeletons.habits import nearest_links
from mmpose_sfda.skeletons.layout import Layout

_MINUTES, _MOST_HELD_OUT = 10, 100
_STEPS_FOR_ONE = 8  # steps on the labels, for each of the larger ones on the footage


class TrainSummary(TypedDict):
    """What `train` returns, and writes to `summary.json`."""

    version: int
    keypoints: list[str]  # their names, in the model's order
    links: list[list[int]]  # the skeleton, as pairs of indices
    flip_pairs: list[list[str]]  # empty if no picture was mirrored
    usual_boxes: dict[str, Any]  # how `--model` finds the bodies, and how many, unless told
    body_size: float  # the median length of a body, in pixels
    labels: list[str]  # the files
    frames: int  # that it trained on
    instances: int  # the bodies in those
    left_out: dict[str, int]  # frames, by cause
    notes: list[str]
    backbone: str
    input_size: int
    rotation: float  # of the training views, in degrees either way
    steps: int
    seed: int
    footage: dict[str, Any] | None  # whether the model was `adapted` to it, and the `verdict`
    held_out: HeldOut | None
    seconds: dict[str, float]  # by stage


def _digest(labels: Labels | None) -> str:
    """Of the labels themselves, so that a project may move or be saved again."""
    made = hashlib.sha256(repr(labels and labels.layout).encode())
    for frame in labels.frames if labels else ():
        made.update(repr((frame.path.name, frame.number)).encode() + frame.poses.tobytes())
    return made.hexdigest()


def _read_val(val: Inputs, known: Labels) -> Labels:
    """The labels to test on, with the model's keypoints."""
    named = " and ".join(map(str, as_list(val)))
    tested = read_labels(as_list(val)).in_layout(known.layout).checked(Path(named))
    if not tested.frames:
        raise InputError(
            f"{named} labels none of the keypoints {', '.join(known.layout.keypoints)}. "
            "Give them the same names."
        )
    keys = {frame.key for frame in known.frames}
    if both := [frame for frame in tested.frames if frame.key in keys]:
        raise InputError(
            f"{both[0]} is in both the labels and --val, so its error would mean nothing. "
            "Take it out of one."
        )
    return tested


def _split(
    labels: PreparedLabels, share: float, seed: int
) -> tuple[PreparedLabels, PreparedLabels | None]:
    """The frames to train on, and those to hold out. These stay much the same as labels grow."""

    def lot(frame: int) -> bytes:
        name = Path(labels.names[frame])
        return hashlib.sha256(repr((seed, name.parent.name, name.name)).encode()).digest()

    total = len(labels.images)
    count = min(int(share * total + 0.5), _MOST_HELD_OUT, total - 1)
    places = np.array(sorted(range(total), key=lot))
    kept, held = (labels.only(np.sort(part)) for part in (places[count:], places[:count]))
    return kept, held if count else None


def _drawable(layout: Layout, labels: PreparedLabels) -> Layout:
    """Multi-animal projects link every keypoint to every other, which would hide the body."""
    if not 0 < len(layout.links) <= 3 * len(layout.keypoints):
        layout = Layout.listed(layout.keypoints, nearest_links(labels.xy))
    return replace(layout, name="first_model")


def _describe(files: Inputs, known: Labels, used: PreparedLabels) -> dict[str, Any]:
    seen = (used.poses[..., 2] == PRESENT).any(axis=0)
    unseen = ", ".join(name for name, has in zip(known.layout.keypoints, seen) if not has)
    return dict(
        usual_boxes=dict(boxes="follow", bodies=used.most_bodies),
        body_size=float(np.median(used.lengths)),
        labels=[str(Path(each).expanduser().absolute()) for each in as_list(files)],
        frames=len(used.images),
        instances=len(used.frames),
        left_out=dict(+known.left_out),
        notes=known.notes + [f"no frame that it trains on has a label for {unseen}"] * bool(unseen),
    )


def _announce(facts: dict[str, Any], layout: Layout, tested: PreparedLabels | None) -> None:
    print(
        f"Training on {facts['instances']} bodies of {len(layout.keypoints)} keypoints in "
        f"{facts['frames']} frames, and testing on {len(tested.images) if tested else 'no'} more."
    )
    for cause, count in facts["left_out"].items():
        print(f"  Left out: {count} frame(s) {cause}.")
    print("".join(f"  Note: {note}.\n" for note in facts["notes"]), end="", flush=True)


@contextlib.contextmanager
def _scratch(run: RunFolder) -> Iterator[Path]:
    """A folder for what only a resumed run needs. It goes, with the checkpoints, on success."""
    path = run.path / ".training"
    if path.exists() and not run.has_begun:  # of other labels, perhaps
        shutil.rmtree(path)
    yield path
    shutil.rmtree(path)
    for each in (*run.path.glob("iter_*.pth"), run.path / "last_checkpoint"):
        each.unlink()


@isolated()
def train(
    labels: Inputs,
    out: str | Path,
    *,
    footage: Inputs | None = None,
    val: Inputs | None = None,
    hold_out: float = 0.1,
    backbone: str | Path = "resnet18",
    input_size: int | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    minutes: float | None = None,
    iters: int | None = None,
    seed: int = 0,
    resume: bool = False,
    device: str | None = None,
) -> TrainSummary:
    """Train a first model on labelled frames, as `config.py` and `model.pth` in the folder `out`.

    Args:
        labels: Projects or files of DeepLabCut, SLEAP, Lightning Pose, COCO or `suggest`.
        footage: Videos and images with no labels, to which the model is then adapted.
        val: Labels that are only reported on. With them, none of `labels` is held out.
        hold_out: The share of the labelled frames that are only reported on, up to 100.
        backbone: One of timm's ResNets by name, which is downloaded, or a file of its weights.
        input_size: The side of the network's crops, in pixels. Default: by the bodies' size.
        cfg_options: Changes to `configs/_base_/recipes/first_model.py`.
        minutes: The time to train; 10 unless `iters` gives the steps. `footage` comes on top.
        resume: Continue the run in `out`, if there is one.
        device: `"cpu"` or `"cuda:N"`. Default: a GPU if there is one.

    Returns:
        The contents of `summary.json`.

    Example:
        >>> summary = train("openfield/config.yaml", "mouse", minutes=5)
        >>> summary["flip_pairs"], round(summary["held_out"]["error"])
        ([['leftear', 'rightear']], 3)
    """
    length = Length.of(minutes, iters, _MINUTES)
    if not 0 <= hold_out < 1:
        raise InputError(f"--hold-out is a share from 0 to under 1, such as 0.1, not {hold_out}.")
    run_folder, start = RunFolder(out, resume), time.perf_counter()
    known = read_labels(as_list(labels))
    given = _read_val(val, known) if val else None
    clips = find_footage(as_list(footage)) if footage else None
    with on_device(device):
        options = dict(cfg_options or {})
        training = FirstTraining(read_backbone(backbone), length, seed, input_size, options)
        record = {
            "the labels": fingerprint([_digest(known), _digest(given), hold_out]),
            "the footage": fingerprint(clips),
            "the backbone": fingerprint(training.backbone.path),
            "the settings, length or seed": fingerprint([input_size, options, *length, seed]),
        }
        if earlier := run_folder.finished(record):
            return cast(TrainSummary, earlier)
        with run_folder.claimed(record) as folder, _scratch(run_folder) as scratch:
            every = PreparedLabels.of(known.frames, scratch / "frames", known.left_out)
            used, tested = _split(every, 0 if given else hold_out, seed)
            if given:
                tested = PreparedLabels.of(given.frames, scratch / "val", given.left_out)
                known.left_out.update({f"of --val {why}": n for why, n in given.left_out.items()})
            layout, facts = _drawable(known.layout, used), _describe(labels, known, used)
            _announce(facts, layout, tested)
            clock = dict(labels=time.perf_counter())
            facts |= training.run(used, layout, folder, scratch)
            clock["training"], weights, outcome = time.perf_counter(), scratch / "model.pth", None
            if footage and clips:
                inputs, steps = as_list(footage), math.ceil(facts["steps"] / _STEPS_FOR_ONE)
                weights, outcome = adapt_first_model(scratch, used, clips, inputs, steps, seed)
                if tested and outcome["adapted"]:
                    before = Predictor(scratch / "config.py", scratch / "model.pth")
                    outcome["held_out_before"] = held_out.figures(before, tested)[0]
                clock["footage"] = time.perf_counter()
            model, figures = Predictor(scratch / "config.py", weights), None
            if tested:
                figures, poses = held_out.figures(model, tested)
                held_out.draw(folder / "held_out.png", model, poses, tested)
            for name, path in {"config.py": scratch / "config.py", "model.pth": weights}.items():
                with atomic(folder / name) as copy:
                    shutil.copyfile(path, copy)
            clock["testing"] = time.perf_counter()
            facts |= dict(backbone=str(backbone), footage=outcome, held_out=figures)
            seconds = dict(zip(clock, np.diff([start, *clock.values()]).tolist()))
            summary = write_summary(folder, dict(**model.layout, **facts, seconds=seconds))
    return cast(TrainSummary, summary)
