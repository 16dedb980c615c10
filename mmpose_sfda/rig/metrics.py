"""The metrics of multi-view 3D pose: PCP3D for Campus and Shelf, AP for Panoptic."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from mmpose.registry import METRICS

from mmpose_sfda.errors import InputError
from mmpose_sfda.skeletons.convert import convert
from mmpose_sfda.skeletons.humans import SHELF14
from mmpose_sfda.visualization.tables import markdown_table

# A frame's (N, J, 3) predictions, their (N,) scores, and its (P, J, 3) labels, NaN where absent.
Result = tuple[np.ndarray, np.ndarray, np.ndarray]
FOUND_WITHIN = 500.0

_JOINTS = (*SHELF14.keypoints, "mid_hip")
_BONES = {
    "Head": [("head_bottom", "head_top")],
    "Torso": [("mid_hip", "head_bottom")],
    **{
        group: [(f"{side}_{start}", f"{side}_{end}") for side in ("left", "right")]
        for group, start, end in [
            ("Upper arms", "shoulder", "elbow"),
            ("Lower arms", "elbow", "wrist"),
            ("Upper legs", "hip", "knee"),
            ("Lower legs", "knee", "ankle"),
        ]
    },
}
_GROUP_OF = np.array([group for group, bones in _BONES.items() for _ in bones])
_ENDS = np.array([[*map(_JOINTS.index, bone)] for bones in _BONES.values() for bone in bones])


def mean_joint_errors(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(N, P) over each true person's labelled joints; infinite for an absent one."""
    labelled = np.isfinite(truth).all(axis=-1)
    errors = np.linalg.norm(predicted[:, None] - truth, axis=-1)
    total = np.where(labelled, errors, 0).sum(axis=-1)
    return np.where(labelled.any(axis=-1), total / labelled.sum(axis=-1).clip(1), np.inf)


def correct_limbs(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(10,) whether each limb's ends are, on average, within half its length of the truth."""
    pair = convert(torch.tensor(np.stack([predicted, truth])), SHELF14.keypoints, _JOINTS).numpy()
    error = np.linalg.norm(pair[0] - pair[1], axis=-1)[_ENDS].mean(axis=1)
    return error <= np.linalg.norm(pair[1, _ENDS[:, 0]] - pair[1, _ENDS[:, 1]], axis=-1) / 2


def _percent(hits: Any) -> float:
    return 100 * float(np.mean(hits)) if np.size(hits) else float("nan")


class _Pose3DMetric(BaseMetric):
    """Predictions convert to the labels' joints by name, and their head by `head_rule`."""

    default_prefix = ""

    def __init__(self, head_rule: str | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.head_rule = head_rule

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            if "poses" not in sample:
                raise InputError(f"{type(self).__name__} needs labels. Use the test split.")
            people, ours, theirs = sample["pred_instances"], sample["pred_layout"], sample["layout"]
            joints = convert(people["keypoints"], ours.keypoints, theirs.keypoints, self.head_rule)
            if joints.isnan().any():
                raise InputError(
                    f"{ours.name} does not give every joint of {theirs.name}. For Campus and "
                    "Shelf, set the metric's `head_rule`."
                )
            self.results.append((joints.numpy(), people["scores"].numpy(), sample["poses"].numpy()))


@METRICS.register_module()
class PCP3D(_Pose3DMetric):
    """The percentage of correct limbs by actor and bone group. `PCP3D` averages three actors.

    Each true person takes the nearest prediction, so false people cost nothing: `people_per_frame`
    shows them. `MPJPE` and `recall` count the people found within 500 mm.
    """

    def compute_metrics(self, results: list[Result]) -> dict[str, float]:
        limbs: dict[int, list[np.ndarray]] = {}
        nearest = []
        for predicted, _, truth in results:
            errors = mean_joint_errors(predicted, truth)
            for actor in np.flatnonzero(np.isfinite(truth).all(axis=(1, 2))):
                right = np.zeros(len(_ENDS), bool)
                if len(predicted):
                    right = correct_limbs(predicted[errors[:, actor].argmin()], truth[actor])
                limbs.setdefault(int(actor), []).append(right)
                nearest.append(errors[:, actor].min(initial=np.inf))
        actors = {actor: np.array(limbs[actor]) for actor in sorted(limbs)}
        metrics, rows = {}, []
        for group in [*_BONES, "PCP3D"]:
            columns = (group == _GROUP_OF) | (group == "PCP3D")
            values = {actor: _percent(right[:, columns]) for actor, right in actors.items()}
            metrics[group] = float(np.mean([v for actor, v in values.items() if actor < 3]))
            rows.append([group, *(f"{v:.2f}" for v in [*values.values(), metrics[group]])])
        metrics |= {f"actor{actor + 1}": value for actor, value in values.items()}
        header = ["Bones", *(f"Actor {actor + 1}" for actor in actors), "Actors 1-3"]
        print_log("\n" + markdown_table(header, rows), "current")
        found = np.array(nearest) < FOUND_WITHIN
        return metrics | dict(
            MPJPE=float(np.mean(np.array(nearest)[found])) if found.any() else float("nan"),
            recall=_percent(found),
            people_per_frame=float(np.mean([len(result[0]) for result in results])),
        )


@METRICS.register_module()
class Pose3DAP(_Pose3DMetric):
    """Panoptic's figures: `AP25` to `AP150`, their recalls, and `MPJPE` and `recall` at 500 mm.

    Predictions go by falling score. Each claims its nearest true person, who counts only once.
    """

    def compute_metrics(self, results: list[Result]) -> dict[str, float]:
        claims, people = [], 0
        for frame, (predicted, scores, truth) in enumerate(results):
            people += int(np.isfinite(truth).any(axis=(1, 2)).sum())
            for score, errors in zip(scores, mean_joint_errors(predicted, truth)):
                claims.append((-score, errors.min(), frame * len(truth) + errors.argmin()))
        _, error, person = np.array(sorted(claims, key=lambda c: c[0])).reshape(-1, 3).T

        def hits(limit: float) -> np.ndarray:
            near = np.flatnonzero(error < limit)
            return np.isin(
                np.arange(len(error)), near[np.unique(person[near], return_index=True)[1]]
            )

        metrics = {}
        for limit in range(25, 151, 25):
            hit = hits(limit)
            precision = hit.cumsum() / np.arange(1, len(hit) + 1)
            best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
            metrics[f"AP{limit}"] = 100 * float(best_from_here[hit].sum()) / max(people, 1)
            metrics[f"recall{limit}"] = 100 * int(hit.sum()) / max(people, 1)
        found = hits(FOUND_WITHIN)
        return metrics | dict(
            MPJPE=float(error[found].mean()) if found.any() else float("nan"),
            recall=100 * int(found.sum()) / max(people, 1),
        )
