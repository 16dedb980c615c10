"""A user's labels: those that join the training, and those that score a model."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmpose_sfda.adaptation.pck import by_keypoint, mean_known
from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.apis.boxes import BoxOptions
from mmpose_sfda.apis.inference import run_model
from mmpose_sfda.apis.models import Model
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.boxes import BoxFile
from mmpose_sfda.io.categories import CategoryChoice
from mmpose_sfda.io.files import absent_files, read_json, write_json
from mmpose_sfda.io.footage import Footage, find_footage
from mmpose_sfda.io.index_cache import cache_folder, digest, stamp
from mmpose_sfda.io.instances import Instances, fitted_rows, tidied
from mmpose_sfda.io.labels import Labels, read_labels
from mmpose_sfda.io.labels.prepared import PreparedLabels
from mmpose_sfda.skeletons.names import is_human, match_names

_MOST_LISTED = 8


@dataclass
class LabelUse:
    """How much of a file of labels was used. `dataclasses.asdict` of it is plain JSON."""

    file: str
    images: int
    images_in_file: int
    instances: int
    instances_in_file: int
    keypoints: list[str]  # the model's that have a label
    unlabelled_keypoints: list[str]  # the model's that have none
    unmatched_keypoints: list[str]  # the file's that the model lacks
    left_out: dict[str, int]  # instances, by cause
    notes: list[str]

    def __str__(self) -> str:
        count = len(self.keypoints) + len(self.unlabelled_keypoints)
        lines = [
            f"Labels from {self.file}: {self.instances} of {self.instances_in_file} instances, in "
            f"{self.images} of {self.images_in_file} images, for {len(self.keypoints)} of the "
            f"model's {count} keypoints."
        ]
        lists = {
            "Instances left out": [f"{number} {cause}" for cause, number in self.left_out.items()],
            "The model's keypoints with no label": self.unlabelled_keypoints,
            "The file's keypoints that the model lacks": self.unmatched_keypoints,
            "The labels were": self.notes,
        }
        for title, items in lists.items():
            more = f" and {len(items) - _MOST_LISTED} more" if len(items) > _MOST_LISTED else ""
            lines += [f"  {title}: {', '.join(items[:_MOST_LISTED])}{more}."] if items else []
        return "\n".join(lines)


@dataclass
class Labelled(Instances):
    """Labelled instances, and how much of their file they are."""

    use: LabelUse
    coco: str | Path  # the user's file, or the copy that was made of it


def _use(
    file: BoxFile, kinds: set[str], instances: Instances, names: list[str], lost: Counter[str]
) -> LabelUse:
    seen = (instances.rows["keypoints"][..., 2] > 0).any(axis=0)
    unmatched: dict[str, None] = {}
    for theirs in (file.keypoints.get(kind, []) for kind in sorted(kinds)):
        matched = set(match_names(names, theirs))
        unmatched |= {name: None for index, name in enumerate(theirs) if index not in matched}
    unnamed = bool(kinds - set(file.keypoints))
    return LabelUse(
        file=str(file.path),
        images=len(np.unique(instances.rows["clip"])),
        images_in_file=len(instances.footage.clips),
        instances=len(instances),
        instances_in_file=file.used.total(),
        keypoints=[name for name, known in zip(names, seen) if known],
        unlabelled_keypoints=[name for name, known in zip(names, seen) if not known],
        unmatched_keypoints=list(unmatched),
        left_out=dict(file.left_out + lost),
        notes=file.changes + ["taken in the model's order, as they have no names"] * unnamed,
    )


def _decodable(footage: Footage, clips: set[int]) -> set[int]:
    stills = ((index, 0) for index in sorted(clips) if not footage.clips[index].video)
    return {index for index, _, _ in footage.read(stills)}


def _as_coco(path: str | Path) -> tuple[Path, Labels]:
    """Another tool's labels as a COCO file in the cache, and as they were read."""
    labels = read_labels([path])
    contents = [(each.number, each.poses.tobytes()) for each in labels.frames]
    drawn = [(n, f.boxes.tobytes()) for n, f in enumerate(labels.frames) if f.boxes is not None]
    files = stamp(each.path for each in labels.frames)
    folder = cache_folder() / "labels" / digest([files, contents, labels.layout.keypoints, *drawn])
    coco, record = folder / "labels.json", folder / "read.json"
    found = read_json(record) if record.exists() else None
    if not found or absent_files([coco, *found["images"]]):
        left_out = Counter[str]()
        prepared = PreparedLabels.of(labels.frames, folder, left_out)
        if not coco.exists():  # a resumed run knows it by its time
            prepared.write_coco(coco, labels.layout)
        found = dict(images=list(map(os.path.abspath, prepared.images)), left_out=left_out)
        write_json(record, found)
    labels.left_out.update(found["left_out"])
    return coco, labels


def read_labelled(path: str | Path, model: Model, options: BoxOptions) -> Labelled:
    """The instances that have labels for any of the model's keypoints.

    `path` is a COCO file, or anything else that `read_labels` takes. It prints how much of the
    file those instances are, which the result's `use` also holds.

    Example:
        >>> val = read_labelled("val.json", model, BoxOptions())
        Labels from val.json: 40 of 40 instances, in 32 of 32 images, for 17 of the model's 17...
    """
    coco, original = (path, None) if Path(path).suffix.lower() == ".json" else _as_coco(path)
    footage = find_footage([coco], model.names)
    boxes = [(index, box) for index, clip in enumerate(footage.clips) for box in clip.boxes or ()]
    pairs = [(i, b) for i, b in boxes if b.keypoints is not None and b.keypoints[:, 2].any()]
    if not pairs:
        theirs = [name for _, b in boxes[:1] for own in b.file.keypoints.values() for name in own]
        if theirs and set(match_names(model.names, theirs)) == {None}:
            raise InputError(
                f"{path} names none of the model's keypoints, but {', '.join(theirs[:3])} and so "
                f"on. Name them as the model does: {', '.join(model.names)}."
            )
        raise InputError(f"{path} labels no keypoint. Give its annotations `keypoints`.")
    file, labelled = pairs[0][1].file, Counter(box.category for _, box in pairs)
    kinds = set(labelled)
    if len(kinds) > 1:  # one alone is the model's, whatever it is called: its keypoints show that
        choice = CategoryChoice(options.categories, is_human(model.names))
        kinds = choice.of_file(BoxFile(file.path, file.categories, labelled))
    chosen = [(index, box) for index, box in pairs if box.category in kinds]
    readable = _decodable(footage, {index for index, _ in chosen})
    present = [(index, box) for index, box in chosen if index in readable]
    rows = fitted_rows(footage, present)
    if not len(rows):
        cause = next(iter(footage.skipped.values()), "Its boxes lie outside the frames.")
        raise InputError(f"None of the labelled images of {path} can be used. {cause}")
    instances = tidied(footage, [rows], -np.inf)
    lost = Counter(
        {
            "with no label for the model's keypoints": len(boxes) - len(pairs),
            "of other categories": len(pairs) - len(chosen),
            "in images that are missing or unreadable": len(chosen) - len(present),
            "repeated": len(rows) - len(instances),
        }
    )
    use = _use(file, kinds, instances, model.names, lost)
    if original:
        use.file, use.notes = os.path.abspath(path), use.notes + original.notes
        use.left_out |= original.left_out
    print(use, flush=True)
    return Labelled(footage, instances.rows, use, coco)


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
    return pck_figures(errors < 0.05 * sides[:, None], known)


def pck_figures(hits: np.ndarray, known: np.ndarray) -> dict[str, Any]:
    """What a summary says of (N, K) hits among the keypoints that have labels."""
    each = by_keypoint(hits, known)
    return dict(pck=mean_known(each), keypoints=[None if np.isnan(v) else v for v in each.tolist()])
