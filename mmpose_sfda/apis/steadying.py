"""From a model's poses, frame by frame, to tracks that are steady."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from mmpose_sfda.geometry.appearance import NEW_SCENE, colours, find_cuts, scene_change, thumbnail
from mmpose_sfda.geometry.smoothing import steadied
from mmpose_sfda.geometry.tracking import CourseTracker
from mmpose_sfda.io.footage import Footage
from mmpose_sfda.io.instances import Instances, frame_spans
from mmpose_sfda.io.predictions import Predictions, TrackedPoses

_REMEMBERED = 30  # frames for which a body that is lost keeps its track, or else a second


class Watch:
    """Notes what tracking needs of each frame as it passes, so that no video is decoded twice."""

    def __init__(self, footage: Footage) -> None:
        self._footage, self._last = footage, np.zeros(0)
        self._frames: dict[int, list[int]] = defaultdict(list)  # these three are by clip
        self._changes: dict[int, list[float]] = defaultdict(list)
        self.colours: dict[int, list[np.ndarray]] = defaultdict(list)  # one for each box

    def see(self, clip: int, frame: int, image: np.ndarray, boxes: np.ndarray) -> None:
        """Take in the next frame, with its (N, 4) boxes."""
        if not self._footage.clips[clip].video:
            return
        small = thumbnail(image)
        if self._frames[clip]:
            self._changes[clip].append(scene_change(self._last, small))
        self._frames[clip].append(frame)
        self._last = small
        self.colours[clip] += [colours(image, box).astype(np.float16) for box in boxes]

    def cuts(self, clip: int, **least: float) -> list[int]:
        """The frames that begin a new shot. See `find_cuts`."""
        frames, changes = np.array(self._frames[clip]), np.array(self._changes[clip])
        return find_cuts(frames, changes, **least).tolist()


@dataclass
class Watched(Instances):
    """Instances whose frames `watch` sees on their way to the model."""

    watch: Watch

    def images(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for image, rows in super().images():
            self.watch.see(int(rows["clip"][0]), int(rows["frame"][0]), image, rows["box"])
            yield image, rows


def _tracks(found: Predictions, watch: Watch, closed: bool) -> np.ndarray:
    """(N,) the id of each pose's body, from 0 in each video; -1 in an image."""
    rows, tracks = found.instances.rows, np.full(len(found.instances), -1)
    repeats = max(1, found.keypoints.shape[1] // 2)  # so that a box counts as much as its pose
    for clip, own in groupby(frame_spans(rows), lambda each: each[0][0]):
        if not (video := found.instances.footage.clips[clip].video):
            continue
        spans = [(frame, span) for (_, frame), span in own]
        start, end = spans[0][1].start, spans[-1][1].stop
        if end - start == len(spans) and (rows["box"][start:end] == rows["box"][start]).all():
            tracks[start:end] = 0  # a fixed box holds one body
            continue
        tracker = CourseTracker(max(_REMEMBERED, round(video.fps)), closed=closed)
        cuts = watch.cuts(clip, least=NEW_SCENE)  # a jump within one scene keeps its bodies
        shots = np.searchsorted(cuts, [frame for frame, _ in spans], "right")
        for (frame, span), is_new in zip(spans, np.diff(shots, prepend=0)):
            if is_new and not closed:
                tracker.forget()
            corners = rows["box"][span].reshape(-1, 2, 2).repeat(repeats, axis=1)
            points = np.concatenate([found.keypoints[span, :, :2], corners], axis=1)
            looks = np.array(watch.colours[clip][span.start - start : span.stop - start], float)
            tracks[span] = tracker(frame, points, looks)
    return tracks


def _runs(instances: Instances, tracks: np.ndarray, cuts: dict[int, list[int]]) -> list[np.ndarray]:
    """The rows of each stretch of a track that has no gap, no cut and no leap."""
    rows = instances.rows
    order = np.lexsort((rows["frame"], tracks, rows["clip"]))
    rows, tracks = rows[order], tracks[order]
    shots = np.zeros(len(rows), int)
    for clip, frames in cuts.items():
        own = instances.of_clip(clip)
        shots[own] = np.searchsorted(frames, rows["frame"][own], "right")
    boxes = rows["box"]
    apart = (boxes[1:, :2] > boxes[:-1, 2:]) | (boxes[1:, 2:] < boxes[:-1, :2])
    changed = np.diff([rows["clip"], tracks, shots]).any(axis=0) | apart.any(axis=1)
    return np.split(order, 1 + np.flatnonzero(changed | (np.diff(rows["frame"]) != 1)))


def tracked(found: Predictions, watch: Watch, smooth: bool, closed: bool = False) -> TrackedPoses:
    """Give each pose in a video its body's id, and steady it.

    Args:
        watch: It has seen the frames of `found`, with their boxes.
        closed: The same bodies are there throughout each video.
    """
    cuts, keypoints = {clip: watch.cuts(clip) for clip in watch.colours}, found.keypoints.copy()
    tracks = _tracks(found, watch, closed)
    for run in _runs(found.instances, tracks, cuts) if smooth else ():
        keypoints[run, :, :2] = steadied(keypoints[run, :, :2], keypoints[run, :, 2])
    return TrackedPoses(found.instances, keypoints, found.keypoints, tracks, cuts)
