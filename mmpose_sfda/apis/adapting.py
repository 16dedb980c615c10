"""From a user's model and footage to a better model, in one call."""

import tempfile
import time
from pathlib import Path
from typing import Any

from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.apis.boxes import BoxOptions, find_instances
from mmpose_sfda.apis.comparing import compare
from mmpose_sfda.apis.exports import export
from mmpose_sfda.apis.isolation import isolated
from mmpose_sfda.apis.labels import check_apart, read_labelled
from mmpose_sfda.apis.predicting import (
    Inputs,
    as_list,
    describe_inputs,
    run_model,
    write_predictions,
)
from mmpose_sfda.apis.rig_cameras import CameraOptions
from mmpose_sfda.apis.run_folder import RunFolder, fingerprint
from mmpose_sfda.apis.training import Training
from mmpose_sfda.compat.devices import on_device
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import write_text
from mmpose_sfda.io.footage import find_footage
from mmpose_sfda.io.results import write_summary
from mmpose_sfda.skeletons.names import is_human
from mmpose_sfda.visualization.report import report


def _export(folder: Path, checkpoint: Path) -> Predictor:
    with tempfile.TemporaryDirectory(prefix=".export", dir=folder) as scratch:
        for path in export(folder / "run_config.py", checkpoint, scratch):
            path.replace(folder / path.name)
    return Predictor(folder / "config.py", folder / "adapted.pth")


@isolated()
def adapt(
    config: str | Path,
    checkpoint: str | Path,
    inputs: Inputs,
    out: str | Path,
    *,
    recipe: str = "default",
    minutes: float | None = None,
    iters: int | None = None,
    seed: int = 0,
    labelled: str | Path | None = None,
    val: str | Path | None = None,
    resume: bool = False,
    csv: bool = False,
    video: bool = False,
    device: str | None = None,
    calibration: str | Path | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Adapt a top-down model to images, videos and COCO files, with the results in `out`.

    Args:
        recipe: `"default"`, `"maps"` or `"mean-teacher"`. The guard watches each.
        minutes: The time for adaptation; 10 unless `iters` gives the steps. Finding the boxes
            and predicting come on top.
        labelled: A COCO file whose keypoints join the training.
        val: A COCO file whose keypoints are only reported on.
        resume: Continue the run in `out`, if there is one.
        calibration: That of the rig whose cameras took the `inputs`. The labels are then the
            reprojections of 3D poses.
        csv, video, device: As for `predict`.
        options: The fields of `BoxOptions` and, with a `calibration`, of `CameraOptions`.

    Returns:
        The contents of `summary.json`.
    """
    rig = CameraOptions(**CameraOptions.taken_from(options))
    training, boxes = Training(recipe, minutes, iters, seed), BoxOptions(**options)
    if rig != CameraOptions() and not calibration:
        raise InputError("--units, --up, --image-size, --offset and --camera need --calibration.")
    if calibration and recipe != "default":
        raise InputError(f"--calibration works with the default recipe. Remove --recipe {recipe}.")
    run_folder = RunFolder(out, resume)
    with on_device(device):
        source = Predictor(config, checkpoint)
        clock = [time.perf_counter()]
        footage = find_footage(as_list(inputs))
        taught, tested = (read_labelled(f, source, boxes) if f else None for f in (labelled, val))
        if taught and tested:
            check_apart(taught, tested)
        box_settings = boxes.boxes, *(boxes.detector or ()), boxes.categories, boxes.min_score
        record = {
            "the model": fingerprint(source.source, checkpoint),
            "the footage": fingerprint(footage, *as_list(inputs)),
            "the boxes": fingerprint(*box_settings),
            "the labelled images": fingerprint(labelled, taught and taught.footage),
            "the recipe, length or seed": fingerprint(training),
        }
        clips = None
        if calibration:
            clips = rig.clips(calibration, as_list(inputs), footage)
            record["the rig"] = fingerprint(
                [each.tolist() for each in (*clips.rig.cameras, *clips[1:])]
            )
        if finished := run_folder.finished(record):
            return finished
        instances, origins = find_instances(footage, boxes, is_human(source.names))
        with run_folder.claimed(record) as folder:
            clock.append(time.perf_counter())
            last, run = training.run(source, checkpoint, instances, taught, clips, folder)
            clock.append(time.perf_counter())
            adapted = _export(folder, last)
            predictions = run_model(adapted, instances)
            write_predictions(folder, adapted, predictions, csv, video)
            clock.append(time.perf_counter())
            figures, pictures = compare(source, adapted, footage, folder / "crops.npz", tested)
            clock.append(time.perf_counter())
            stages = ("boxes", "adaptation", "prediction", "report")
            summary = dict(
                **source.layout,
                **describe_inputs(predictions.instances, origins),
                **run,
                **figures,
                seconds={name: b - a for name, a, b in zip(stages, clock, clock[1:])},
            )
            write_text(folder / "report.html", report(summary, pictures))
            return write_summary(folder, summary)
