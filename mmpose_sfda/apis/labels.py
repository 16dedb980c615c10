"""A user's labels: those that join the training, and those that score a model."""

from pathlib import Path
from typing import Any

import numpy as np

from mmpose_sfda.adaptation.pck import by_keypoint, mean_known
from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.apis.boxes import BoxOptions, find_instances
from mmpose_sfda.apis.predicting import run_model
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.footage import find_footage
from mmpose_sfda.io.instances import Instances
from mmpose_sfda.skeletons.names import is_human


def read_labelled(path: str | Path, model: Predictor, options: BoxOptions) -> Instances:
    """The instances of a COCO file that have labels for any of the model's keypoints."""
    if Path(path).suffix.lower() != ".json":
        raise InputError(f"{path} is not a COCO file. Name the .json file that has the labels.")
    footage = find_footage([path], model.names)
    for clip in footage.clips:
        clip.boxes = [
            b for b in clip.boxes or () if b.keypoints is not None and b.keypoints[:, 2].any()
        ]
    if not any(clip.boxes for clip in footage.clips):
        raise InputError(f"{path} labels no keypoint. Give its annotations `keypoints`.")
    own = BoxOptions(categories=options.categories, min_score=0)
    return find_instances(footage, own, is_human(model.names))[0]


def check_apart(labelled: Instances, val: Instances) -> None:
    """Stop if an image is both trained on and scored."""
    first, second = (
        {each.footage.clips[index].path.resolve() for index in each.rows["clip"]}
        for each in (labelled, val)
    )
    if both := first & second:
        raise InputError(
            f"{min(both)} is in both --labelled and --val, so its PCK would mean nothing. "
            "Take it out of one."
        )


def pck(model: Predictor, val: Instances) -> dict[str, Any]:
    """PCK@0.05 of the crop's longer side: of each keypoint, and their mean."""
    found = run_model(model, val, "Validating")
    rows, cropper = found.instances.rows, model.cropper()
    sides = np.array([cropper.side(box) for box in rows["box"]])
    errors = np.linalg.norm(found.keypoints[..., :2] - rows["keypoints"][..., :2], axis=-1)
    known = rows["keypoints"][..., 2] > 0
    each = by_keypoint(errors < 0.05 * sides[:, None], known)
    return dict(pck=mean_known(each), keypoints=[None if np.isnan(v) else v for v in each.tolist()])
