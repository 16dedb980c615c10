"""From a user's model and footage to a better model, in one call."""

import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, make_dataclass
from pathlib import Path
from typing import Any, cast

from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.apis.bottom_up_adapting import BottomUpTraining
from mmpose_sfda.apis.box_options import Boxes, BoxOptions, Categories, FirstBoxes
from mmpose_sfda.apis.comparing import compare
from mmpose_sfda.apis.exports import export
from mmpose_sfda.apis.finding import Finding
from mmpose_sfda.apis.isolation import isolated
from mmpose_sfda.apis.labels import check_apart, read_labelled
from mmpose_sfda.apis.models import choose_model
from mmpose_sfda.apis.predicting import (
    Inputs,
    PredictSummary,
    VideoResults,
    describe_results,
    required,
    write_predictions,
)
from mmpose_sfda.apis.recipes import Recipe
from mmpose_sfda.apis.rig_adapting import synchronised_clips
from mmpose_sfda.apis.rig_cameras import CameraOptions
from mmpose_sfda.apis.run_folder import RunFolder, fingerprint, skew_record
from mmpose_sfda.apis.running import Length
from mmpose_sfda.apis.training import Training, with_rig
from mmpose_sfda.compat.devices import on_device
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import write_text
from mmpose_sfda.io.footage import find_footage
from mmpose_sfda.io.results import write_summary
from mmpose_sfda.visualization.report import report

_MINUTES = 10


class AdaptSummary(PredictSummary):
    """What `adapt` writes to `summary.json`, beside what `predict` does."""

    recipe: str
    usual_boxes: dict[str, Any] | None  # how `--model` finds boxes for the result, unless told
    seed: int
    steps: int
    labelled: int  # instances whose labels joined the training
    adapted: bool  # false if the result is the source model
    verdict: str
    notes: list[str]  # what a part of the recipe could not do
    statistics: str  # whose BatchNorm statistics the result has: `source` or `target`
    rounds: list[dict[str, Any]]
    guard: dict[str, Any]
    confidence: dict[str, list[float]]  # of each keypoint, `before` and `after`
    agreement: dict[str, list[float]]  # likewise
    worth_labelling: list[dict[str, Any]]
    labels_used: dict[str, dict[str, Any]]  # how much of the files `labelled` and `val`
    val: dict[str, Any] | None  # PCK `before` and `after`


def _exported(folder: Path, checkpoint: Path) -> Predictor:
    if not (folder / "summary.json").exists():
        with tempfile.TemporaryDirectory(prefix=".export", dir=folder) as scratch:
            for path in export(folder / "run_config.py", checkpoint, scratch):
                path.replace(folder / path.name)
    return Predictor(folder / "config.py", folder / "adapted.pth")


def _training_in_version_1(recipe: Recipe, length: Length, seed: int) -> str:
    """Format version 1 fingerprinted the text of a class with these fields."""
    fields: dict[str, Any] = dict(
        recipe=recipe.name, minutes=length.minutes, iters=length.iters, seed=seed
    )
    fields |= dict(options=recipe.options) if recipe.options else {}
    return fingerprint(make_dataclass("Training", fields)(**fields))


@isolated()
def adapt(
    config: str | Path | None = None,
    checkpoint: str | Path | None = None,
    inputs: Inputs | None = None,
    out: str | Path | None = None,
    *,
    model: str | Path | None = None,
    recipe: str | Path = "default",
    cfg_options: Mapping[str, Any] | None = None,
    minutes: float | None = None,
    iters: int | None = None,
    seed: int = 0,
    labelled: str | Path | None = None,
    val: str | Path | None = None,
    resume: bool = False,
    smooth: bool = True,
    csv: bool = False,
    h5: bool = False,
    slp: bool = False,
    video: bool = False,
    device: str | None = None,
    boxes: Boxes | None = None,
    first_box: FirstBoxes | None = None,
    bodies: int | None = None,
    detector: Sequence[str | Path] | None = None,
    detect_every: int | None = None,
    categories: Categories | None = None,
    min_score: float = 0.3,
    calibration: str | Path | None = None,
    units: str | None = None,
    up: str | None = None,
    image_size: Sequence[int] | None = None,
    offsets: Mapping[str, int] | None = None,
    cameras: Mapping[str, str | Path] | None = None,
) -> AdaptSummary:
    """Adapt a model to images, videos and COCO files, with the results in `out`.

    Args:
        recipe: `"default"`, `"votes"`, `"maps"`, `"mean-teacher"` or a config file.
            The guard watches each.
        cfg_options: Changes to the recipe, such as `{"optim_wrapper.optimizer.lr": 1e-4}`.
        minutes: The time for adaptation; 10 unless `iters` gives the steps. Finding the boxes
            and predicting come on top.
        labelled: Labels that join the training, in any format that `train` reads.
        val: Labels that are only reported on.
        resume: Continue the run in `out`, if there is one. A finished run only gets the results
            that `csv`, `h5`, `slp`, `video` and `val` ask for.
        model, smooth, csv, h5, slp, video, device: As for `predict`.
        boxes, first_box, bodies, detector, detect_every, categories, min_score: Likewise.
        calibration: That of the rig whose cameras took the `inputs`. The labels are then the
            reprojections of 3D poses.
        units, up, image_size, offsets, cameras: As for `rig_check`.

    Example:
        >>> summary = adapt("config.py", "model.pth", "clip.mp4", "adapted", boxes="whole")
        >>> print(summary["verdict"])
    """
    rig = CameraOptions(units, up, image_size, offsets, cameras)
    inputs, out = required(inputs, out)
    options = BoxOptions(boxes, detector, categories, min_score, first_box, bodies, detect_every)
    wanted = VideoResults(csv, h5, slp, video)
    length, method = Length.of(minutes, iters, _MINUTES), Recipe(recipe, dict(cfg_options or {}))
    if rig != CameraOptions() and not calibration:
        raise InputError("--units, --up, --image-size, --offset and --camera need --calibration.")
    run_folder = RunFolder(out, resume)
    with on_device(device), method.importable():
        training = Training(method.read(), length, seed)
        if calibration:
            with_rig(training.recipe, Path())
        _, checkpoint, usual_boxes = choice = choose_model(config, checkpoint, model)
        if not isinstance(source := choice.load(), Predictor):
            if calibration:
                raise InputError("--calibration needs a top-down model. Leave it out.")
            bottom_up = BottomUpTraining(source, method, length, seed, options.min_score)
        clock = [time.perf_counter()]
        footage = find_footage(inputs)
        options.default_to(usual_boxes, footage)
        finding = Finding(source, footage, options)
        known, tested = (read_labelled(f, source, options) if f else None for f in (labelled, val))
        used = {k: asdict(v.use) for k, v in dict(labelled=known, val=tested).items() if v}
        if known and tested:
            check_apart(known, tested)
        own = training.recipe.to_dict() if method.file else [recipe, sorted(method.options.items())]
        record = {
            "the model": fingerprint(source.source, checkpoint),
            "the footage": fingerprint(footage, *inputs),
            "the boxes": fingerprint(*options.settings),
            "the labelled images": fingerprint(known and known.coco, known and known.footage),
            "the recipe, length or seed": fingerprint([own, *length, seed]),
        }
        clips = None
        if calibration:
            recording, clips = rig.clips(calibration, inputs, footage)
            record["the rig"] = fingerprint(
                [*clips.rig.cameras.identity, clips.views.tolist(), clips.starts.tolist()]
            )
            record |= skew_record(clips.rig.cameras)
        # Format version 1 fingerprinted these options as they were typed.
        typed = fingerprint(boxes, *(detector or ()), categories, min_score)
        training_then = _training_in_version_1(method, length, seed)
        old = [record | {"the boxes": typed, "the recipe, length or seed": training_then}]
        earlier = run_folder.finished(record, old) or {}
        if earlier and not (wanted or val):
            return cast(AdaptSummary, earlier)
        if isinstance(source, Predictor):
            instances = finding.instances()
        with run_folder.claimed(record, old) as folder:
            clock.append(time.perf_counter())
            adapted: Any
            if isinstance(source, Predictor):
                if clips:
                    clips = synchronised_clips(
                        recording, dict(offsets or {}), source, instances, folder
                    )
                last, run = training.run(source, checkpoint, instances, known, clips, folder)
                adapted = _exported(folder, last)
            else:
                adapted, run = bottom_up.run(footage, known, folder)
            clock.append(time.perf_counter())
            predictions = finding.poses(adapted, smooth)
            write_predictions(folder, adapted, predictions, wanted)
            clock.append(time.perf_counter())
            if isinstance(source, Predictor):
                adapted.mirror = run.pop("mirror")
                figures, pictures = compare(source, adapted, footage, folder / "crops.npz", tested)
            else:
                figures, pictures = bottom_up.compare(adapted, footage, folder, tested)
            clock.append(time.perf_counter())
            stages = ("boxes", "adaptation", "prediction", "report")
            summary = dict(
                **source.layout,
                **describe_results(predictions, finding.origins),
                usual_boxes=options.reusable or usual_boxes,
                recipe=str(recipe),
                labels_used=earlier.get("labels_used", {}) | used,
                **run,
                **figures,
                seconds={name: b - a for name, a, b in zip(stages, clock, clock[1:])},
            )
            if earlier:
                summary.update(seconds=earlier["seconds"], val=summary["val"] or earlier["val"])
            write_text(folder / "report.html", report(summary, pictures))
            return cast(AdaptSummary, write_summary(folder, summary))
