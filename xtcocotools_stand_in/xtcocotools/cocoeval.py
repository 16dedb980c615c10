"""COCO's keypoint metrics for any skeleton, for parts of a whole body, and for crowds.

pycocotools does the matching. It is given each task restated as its plain `keypoints` task.
"""

import contextlib
import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from pycocotools import cocoeval

from xtcocotools.coco import COCO, indexed

_PARTS = ("foot", "face", "lefthand", "righthand")
_FILLED = 0.53  # the share of its box that a body of unknown area is taken to fill
_CROWDING = {"easy": (-np.inf, 0.2), "medium": (0.2, 0.8), "hard": (0.8, np.inf)}  # CrowdPose's


class COCOeval(cocoeval.COCOeval):
    """Average precision and recall over thresholds of object keypoint similarity (OKS).

    Args:
        iouType: `keypoints`, or that with `_crowd`, `_wholebody`, `_body`, `_foot`, `_face`,
            `_lefthand` or `_righthand`.
        sigmas: Each keypoint's tolerance. Default: those of COCO's people.
        use_area: If not, the size of a body comes from its box.
    """

    def __init__(
        self,
        cocoGt: COCO,
        cocoDt: COCO,
        iouType: str = "keypoints",
        sigmas: Any = None,
        use_area: bool = True,
    ) -> None:
        if not iouType.startswith("keypoints"):
            raise ValueError(f"Only keypoints are scored here. For {iouType}, use pycocotools.")
        self.part, self.use_area = iouType.partition("_")[2], use_area
        truth = self._restated(cocoGt, self._labels(cocoGt))
        super().__init__(truth, self._restated(cocoDt, self._results(cocoDt)), "keypoints")
        if sigmas is not None:
            self.params.kpt_oks_sigmas = np.asarray(sigmas)

    def summarize(self) -> None:
        """Print the figures, and keep them in `stats`.

        For crowds, AP by how crowded an image is takes the place of the figures by size.
        """
        super().summarize()
        if self.part == "crowd":
            self.stats: Any = np.r_[self.stats[[0, 1, 2, 5, 6, 7]], list(self._by_crowding())]

    def _by_crowding(self) -> Iterator[float]:
        for name, (low, high) in _CROWDING.items():
            images = self.cocoGt.dataset["images"]
            self.params.imgIds = [each["id"] for each in images if low <= each["crowdIndex"] < high]
            precision = -1.0
            if self.params.imgIds:
                with contextlib.redirect_stdout(io.StringIO()):
                    self.evaluate()
                    self.accumulate()
                precision = round(self.eval["precision"][..., 0, :].mean(), 4)
            print(f" Average Precision  (AP) on {name} images = {precision:.3f}")
            yield precision

    def _keypoints(self, entry: dict[str, Any]) -> tuple[list[float], int]:
        """The x, y and visibility of those that this task scores, and how many are visible."""
        fields = [f"{self.part}_kpts" if self.part in _PARTS else "keypoints"]
        fields += [f"{part}_kpts" for part in _PARTS if self.part == "wholebody"]
        values = [value for field in fields for value in entry[field]]
        return values, sum(visibility > 0 for visibility in values[2::3])

    def _labels(self, source: COCO) -> Iterator[dict[str, Any]]:
        for entry in source.dataset["annotations"]:
            keypoints, count = self._keypoints(entry)
            has_area = self.use_area and "area" in entry
            yield entry | dict(
                keypoints=keypoints,
                num_keypoints=entry["num_keypoints"] if self.part == "crowd" else count,
                area=entry["area"] if has_area else entry["bbox"][2] * entry["bbox"][3] * _FILLED,
            )

    def _results(self, source: COCO) -> Iterator[dict[str, Any]]:
        own_score = f"{self.part}_score" if self.part in (*_PARTS, "wholebody") else "score"
        for entry in source.dataset["annotations"]:
            keypoints, count = self._keypoints(entry)
            if count:
                yield entry | dict(keypoints=keypoints, score=entry.get(own_score, entry["score"]))

    @staticmethod
    def _restated(source: COCO, entries: Iterator[dict[str, Any]]) -> COCO:
        """Ids count from 1, because pycocotools takes a match with id 0 for a miss."""
        numbered = [entry | dict(id=number) for number, entry in enumerate(entries, 1)]
        with contextlib.redirect_stdout(io.StringIO()):
            return indexed(source.dataset | dict(annotations=numbered))
