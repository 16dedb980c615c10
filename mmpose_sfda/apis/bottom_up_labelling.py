"""Stores the frames that a bottom-up model adapts to, with its votes or a user's labels."""

import itertools
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from mmpose_sfda.adaptation.bottom_up.frames import AGREED, HELD_OUT, LABELLED, VOTED, Frames
from mmpose_sfda.adaptation.bottom_up.predictor import Bodies
from mmpose_sfda.adaptation.bottom_up.votes import Viewer, Warp
from mmpose_sfda.apis.inference import nothing_decodes
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.images import write_image
from mmpose_sfda.io.instances import Instances

FEWEST_FRAMES = 16  # with fewer, none is held out
_HELD_OUT_EVERY, _MOST_HELD_OUT = 8, 48
_STORED = 2  # times the model's input, at most
_FEWEST_AGREED = 0.3  # the share of a body's keypoints, below which it is not learnt


def labelled_bodies(rows: np.ndarray) -> Bodies:
    """Those of a user's labelled rows. A keypoint scores 1 if it has a label, and else 0."""
    xy, visibility = np.split(rows["keypoints"], [2], axis=-1)
    return Bodies(rows["box"].copy(), rows["score"].copy(), np.dstack([xy, visibility > 0]))


def _shrunk(image: np.ndarray, longest: int) -> tuple[np.ndarray, Warp]:
    sides = np.array(image.shape[1::-1])
    size = np.round((zoom := min(1, longest / sides.max())) * sides).astype(int).tolist()
    warp = Warp.of((sides - 1) / 2, size, zoom, 0, False)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA), warp


def store_frames(
    index: Path, viewer: Viewer, sample: Instances, labelled: Instances | None, min_score: float
) -> None:
    """Label the frames of `sample`, and write them and the `labelled` ones as `Frames`."""
    voted = tqdm(sample.images(), "Labelling", len(sample), unit="frame", disable=None)
    every = max(_HELD_OUT_EVERY, len(sample) // _MOST_HELD_OUT)
    places, roles, found = [], [], list[Bodies]()
    for whole, rows in itertools.chain(voted, labelled.images() if labelled else ()):
        image, warp = _shrunk(whole, _STORED * max(viewer.size))
        write_image(Frames.picture(index, row := len(found)), image)
        true = "keypoints" in rows.dtype.names
        found.append(warp.bodies(labelled_bodies(rows), []) if true else viewer.labels(image))
        held = row % every == every // 2 and len(sample) >= FEWEST_FRAMES
        roles.append(LABELLED if true else HELD_OUT if held else VOTED)
        places.append((rows["clip"][0], rows["frame"][0]))
    if VOTED not in roles:
        raise nothing_decodes(sample.footage)
    owners = np.repeat(np.arange(len(found)), [len(each.scores) for each in found])
    boxes, scores, poses = (np.concatenate(part).astype(np.float32) for part in zip(*found))
    sure = (scores >= min_score) & ((poses[..., 2] >= AGREED).mean(axis=1) >= _FEWEST_AGREED)
    sure |= np.array(roles)[owners] == LABELLED
    frames = Frames(np.array(places), np.array(roles), owners, boxes, scores, poses, sure)
    if not len(frames.rows(VOTED)):
        raise InputError(
            f"In {len(sample)} frames, the model finds no body that its views agree on and that "
            f"scores {min_score}. Lower --min-score, or start from another model."
        )
    frames.write(index)
