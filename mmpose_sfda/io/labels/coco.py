"""The keypoints in a COCO annotation file."""

from collections import Counter
from pathlib import Path

import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.arrays import parsing
from mmpose_sfda.io.boxes import Box, fit_boxes, upright_size
from mmpose_sfda.io.coco import parse_annotations
from mmpose_sfda.io.files import read_json
from mmpose_sfda.io.labels.base import (
    ABSENT,
    EXPORT_AGAIN,
    LABEL_FORMATS,
    PRESENT,
    UNKNOWN,
    UNLABELLED,
    LabelledFrame,
    Labels,
)
from mmpose_sfda.io.poses2d.base import check_keypoint_count
from mmpose_sfda.skeletons.layout import Layout
from mmpose_sfda.skeletons.names import match_names


def _layout(coco: dict, path: Path) -> Layout:
    """The keypoints and links of all categories. Keypoints with no names are numbered."""
    layouts, every = [], set[str]()
    for category in coco.get("categories") or ():
        if names := [str(name) for name in category.get("keypoints") or ()]:
            if len(set(names)) < len(names):
                raise InputError(f"{path} has two keypoints of one name. Rename one.")
            every.update(names)
            check_keypoint_count(len(every), path)
            ends = [[int(end) for end in link] for link in category.get("skeleton") or ()]
            first = min([1, *(end for link in ends for end in link)])  # some tools count from 0
            links = [(a - first, b - first) for a, b in ends if max(a, b) - first < len(names)]
            layouts.append(Layout.listed(names, links))
    if layouts:
        return layouts[0].extended(layouts[1:])
    count = max((len(each.get("keypoints") or ()) for each in coco["annotations"]), default=0)
    if count < 3:
        raise InputError(f"{path} labels no keypoint. Give its annotations `keypoints`.")
    check_keypoint_count(count // 3, path)
    return Layout.numbered(count // 3)


@LABEL_FORMATS.register("COCO keypoints", ".json")
def read_coco(path: Path) -> Labels:
    """Every annotation that has a keypoint. One of visibility 0 is absent."""
    coco = read_json(path)
    parse_annotations(coco, path, image_folder=path.parent)  # says what is amiss, if it is no COCO
    with parsing(path, "`categories` with `keypoints` and a `skeleton` of pairs", EXPORT_AGAIN):
        layout = _layout(coco, path)
    images, boxes = parse_annotations(coco, path, keypoints=layout.keypoints)
    boxes = [box for box in boxes if box.keypoints is not None and box.keypoints[:, 2].any()]
    sizes = {own: upright_size(images[own]) for own in {box.image_id for box in boxes}}
    bodies: dict[Path, list[Box]] = {}
    for box in filter(None, fit_boxes(boxes, [sizes[box.image_id] for box in boxes])):
        bodies.setdefault(images[box.image_id], []).append(box)
    unseen = {
        kind: [UNKNOWN if at is None else ABSENT for at in match_names(layout.keypoints, names)]
        for kind, names in (boxes[0].file.keypoints.items() if boxes else ())
    }
    frames = []
    for image, own in bodies.items():
        poses = np.array([box.keypoints for box in own], np.float32)
        for pose, box in zip(poses, own):
            pose[:, 2] = np.where(pose[:, 2] > 0, PRESENT, unseen.get(box.category, ABSENT))
        drawn = np.array([box.xyxy if box.drawn else np.full(4, np.nan) for box in own])
        frames.append(LabelledFrame(image, poses, boxes=drawn))
    left_out = Counter({UNLABELLED: len(set(images.values())) - len(frames)})
    changes = boxes[0].file.changes if boxes else []
    return Labels(layout, frames, +left_out, [f"its labels were {each}" for each in changes])
