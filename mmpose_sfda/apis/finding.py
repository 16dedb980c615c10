"""The poses in a user's footage, however its bodies are found."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from mmpose_sfda.adaptation.bottom_up.predictor import BottomUpPredictor
from mmpose_sfda.adaptation.detector import Detector
from mmpose_sfda.adaptation.follower import Follower
from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.apis.boxes import BoxOptions, NobodyFound, category_id, find_instances, first_boxes
from mmpose_sfda.apis.inference import nothing_decodes, run_model
from mmpose_sfda.apis.models import Model
from mmpose_sfda.apis.steadying import Watch, Watched, tracked
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.footage import Footage
from mmpose_sfda.io.instances import Instances, frame_rows
from mmpose_sfda.io.predictions import Predictions, TrackedPoses
from mmpose_sfda.skeletons.names import is_human


class _Seen(NamedTuple):
    """The N bodies in one frame."""

    image: np.ndarray
    rows: np.ndarray
    poses: np.ndarray  # (N, K, 3)


def _frames(
    footage: Footage, starts: dict[int, int], title: str
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Each of some clips, from a frame number on."""
    numbers = {
        n: footage.clips[n].numbers[footage.clips[n].numbers >= s] for n, s in starts.items()
    }
    wanted = ((clip, frame) for clip, own in numbers.items() for frame in own.tolist())
    total = sum(map(len, numbers.values()))
    return iter(tqdm(footage.read(wanted), title, total, unit="frame", disable=None, delay=1))


def _followed(model: Predictor, footage: Footage, options: BoxOptions) -> Iterator[_Seen]:
    first = first_boxes(footage, options, is_human(model.names))
    if np.isnan(first["box"]).any() and not model.adapter.has_confidence:
        raise InputError(
            f"The model of {model.origin} gives no scores, so it cannot search for a body. "
            "Give --first-box."
        )
    if not np.isnan(first["box"]).any():  # these stand in for the boxes to come, from every clip
        rows = [frame_rows(n, footage.clips[n].numbers, box) for n, box in first[["clip", "box"]]]
        model.expect(Instances(footage, np.sort(np.concatenate(rows), order=["clip", "frame"])))
    current, starts = -1, dict(zip(first["clip"].tolist(), first["frame"].tolist()))
    for clip, frame, image in _frames(footage, starts, "Following"):
        if clip != current:
            current, own = clip, first[Instances(footage, first).of_clip(clip)]
            boxes = [None if np.isnan(box[0]) else box for box in own["box"]]
            follow = Follower(model, boxes, options.min_score)
        if seen := follow(image):
            bodies, (places, poses) = np.array([*seen]), map(np.array, zip(*seen.values()))
            rows = frame_rows(clip, [frame] * len(seen), places, 1, own["category"][bodies])
            yield _Seen(image, rows, poses)


def _in_whole_frames(
    model: BottomUpPredictor, footage: Footage, options: BoxOptions
) -> Iterator[_Seen]:
    kind, starts = category_id(footage, is_human(model.names)), range(len(footage.clips))
    for clip, frame, image in _frames(footage, dict.fromkeys(starts, 0), "Predicting"):
        boxes, scores, poses = model(image, options.min_score)
        yield _Seen(image, frame_rows(clip, [frame] * len(poses), boxes, scores, kind), poses)


@dataclass
class Finding:
    """Finds the bodies in some footage, and gives the poses of `model` or of its successor.

    Args:
        detector: That of `options`, if it is loaded already.
        boxes: Those of `options`, if they are known already.

    Example:
        >>> finding = Finding(model, find_footage(["clip.mp4"]), BoxOptions("follow"))
        >>> finding.poses(model).tracks[:3], finding.origins
        (array([0, 0, 0]), ['following each pose'])
    """

    model: Model
    footage: Footage
    options: BoxOptions
    detector: Detector | None = None
    boxes: Instances | None = None
    origins: list[str] = field(default_factory=list, init=False)  # of the boxes, in words

    def __post_init__(self) -> None:
        options = self.options
        given = options.detector or options.file or options.boxes not in (None, "whole")
        if isinstance(self.model, BottomUpPredictor) and (given or self.boxes is not None):
            raise InputError(
                "This model finds the bodies in whole frames itself. Leave out --boxes and "
                "--detector."
            )

    @property
    def boxes_come_first(self) -> bool:
        """Whether the boxes are known before the model runs."""
        follows = self.options.boxes == "follow" and not self.options.file
        return isinstance(self.model, Predictor) and not follows

    def instances(self) -> Instances:
        """Where the bodies are. That may take a pass of `model`."""
        if self.boxes is None and self.boxes_come_first:
            human = is_human(self.model.names)
            found = find_instances(self.footage, self.options, human, self.detector)
            self.boxes, self.origins = found
        elif self.boxes is None:
            self.boxes = self.poses(self.model, smooth=False).instances
        return self.boxes

    def poses(self, model: Model, smooth: bool = True) -> TrackedPoses:
        """The poses that `model` finds, with their tracks."""
        watch = Watch(self.footage)
        if isinstance(model, BottomUpPredictor):
            self.origins, frames = (
                ["the model"],
                _in_whole_frames(model, self.footage, self.options),
            )
        elif self.boxes_come_first:
            if not len(watched := Watched(self.footage, self.instances().rows, watch)):
                raise NobodyFound("No box was given.")
            return tracked(run_model(model, watched), watch, smooth)
        else:
            self.origins = ["following each pose"]
            frames = _followed(model, self.footage, self.options)
        kept = []
        for image, rows, poses in frames:
            if len(rows):
                watch.see(int(rows["clip"][0]), int(rows["frame"][0]), image, rows["box"])
                kept.append((rows, poses))
        if not kept:
            raise self._nobody()
        rows, poses = map(np.concatenate, zip(*kept))
        found = Predictions(Instances(self.footage, rows), poses)
        return tracked(found, watch, smooth, closed=isinstance(model, Predictor))

    def _nobody(self) -> InputError:
        if all(str(clip.path) in self.footage.skipped for clip in self.footage.clips):
            return nothing_decodes(self.footage)
        cure = ", or give --first-box" * isinstance(self.model, Predictor)
        return NobodyFound(
            f"The model finds no body with a score of {self.options.min_score} or more. "
            f"Lower --min-score{cure}."
        )
