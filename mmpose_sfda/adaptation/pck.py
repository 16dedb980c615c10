"""PCK as the MAPS paper reports it: by keypoint group and by species."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from mmpose.registry import METRICS

from mmpose_sfda.errors import InputError
from mmpose_sfda.visualization.tables import markdown_table


def mean_known(values: np.ndarray) -> float:
    """The mean of the values that are not NaN."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else float("nan")


def by_keypoint(hits: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """(K,) the percentage of (N, K) `labelled` keypoints that are `hits`; NaN where none is."""
    with np.errstate(invalid="ignore"):
        return 100 * (hits & labelled).sum(axis=0) / labelled.sum(axis=0)


@METRICS.register_module()
class GroupPCK(BaseMetric):
    """The percentage of keypoints within `thr` of the crop's longer side from their label.

    It is taken per keypoint, then averaged over each group. `PCK` averages over all grouped
    keypoints, then over the species.

    Args:
        groups: Each column's keypoints, by the end of their names. Default: all, as one.
        species: Category ids by name, for a row each. Default: one row.
        average_all: Whether keypoints in no group count in the average too.
        heatmap_size: If given, the papers' figure is reported too, under `cells/`: both
            points are first rounded to the cells of a heatmap of this (width, height).
    """

    default_prefix = ""

    def __init__(
        self,
        thr: float = 0.05,
        groups: dict[str, str] | None = None,
        species: dict[str, int] | None = None,
        average_all: bool = False,
        heatmap_size: tuple[int, int] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.thr, self.heatmap_size = thr, heatmap_size
        self.groups, self.species = groups or {}, species or {}
        self.average_all = average_all or not groups

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            truth, scale = sample["gt_instances"], sample["input_scale"]
            if "keypoints" not in truth:
                raise InputError("PCK needs labels. Use a labelled data set, or --no-validate.")
            corner = sample["input_center"] - scale / 2
            points = np.stack([sample["pred_instances"]["keypoints"][0], truth["keypoints"][0]])
            hits = [np.linalg.norm(points[0] - points[1], axis=-1) < self.thr * scale.max()]
            if self.heatmap_size:
                cells = np.floor((points - corner) / scale * self.heatmap_size + 0.5)
                error = np.linalg.norm(cells[0] - cells[1], axis=-1)
                hits.append(error < self.thr * max(self.heatmap_size))
            labelled = truth["keypoints_visible"][0] > 0
            category = int(np.ravel(sample.get("category_id", 0))[0])
            self.results.append((category, np.array(hits), labelled))

    def compute_metrics(
        self, results: list[tuple[int, np.ndarray, np.ndarray]]
    ) -> dict[str, float]:
        category, hits, labelled = map(np.array, zip(*results))
        names = self.dataset_meta["keypoint_id2name"]
        columns = {
            group: [index for index, name in names.items() if name.endswith(ending)]
            for group, ending in self.groups.items()
        }
        grouped = sorted({index for each in columns.values() for index in each})
        columns["Avg"] = list(names) if self.average_all else grouped
        species = {name: category == key for name, key in self.species.items() if key in category}
        species = species or {"": np.ones(len(category), bool)}
        metrics, rows = {}, []
        for kind, prefix in enumerate(["", "cells/"][: hits.shape[1]]):
            averages = []
            for name, mine in species.items():
                per_keypoint = by_keypoint(hits[mine, kind], labelled[mine])
                row = {group: mean_known(per_keypoint[each]) for group, each in columns.items()}
                averages.append(row["Avg"])
                label = f"{name or 'all'}{' (heatmap cells)' if prefix else ''}"
                rows.append([label, *(f"{value:.1f}" for value in row.values())])
                if self.groups or name:
                    start = f"{prefix}{name}/" if name else prefix
                    metrics.update({start + group: value for group, value in row.items()})
            metrics[f"{prefix}PCK"] = float(np.mean(averages))
        print_log("\n" + markdown_table([f"PCK@{self.thr}", *columns], rows), "current")
        return metrics
