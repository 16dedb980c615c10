"""Runs a pose model over the instances in a user's footage."""

import numpy as np
import torch
from tqdm import tqdm

from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.footage import Footage
from mmpose_sfda.io.instances import Instances
from mmpose_sfda.io.predictions import Predictions

_BATCH = 32


def nothing_decodes(footage: Footage) -> InputError:
    """The error for footage of which no frame can be read."""
    cause = next(iter(footage.skipped.values()), "Every box is in a frame that was dropped.")
    return InputError(f"None of the inputs can be read. {cause}")


def run_model(model: Predictor, instances: Instances, title: str = "Predicting") -> Predictions:
    """The poses of those instances whose frames decode."""
    rows, poses = [], []
    model.expect(instances)
    with tqdm(desc=title, total=len(instances), unit="crop", disable=None) as bar:
        for some, crops in model.cropper().batches(instances, _BATCH):
            found = model.predict(crops)
            rows.append(some)
            poses.append(torch.cat([found.xy, found.score[..., None]], dim=-1).numpy())
            bar.update(len(some))
    if not rows:
        raise nothing_decodes(instances.footage)
    return Predictions(Instances(instances.footage, np.concatenate(rows)), np.concatenate(poses))
