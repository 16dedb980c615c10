"""Crops to be labelled, with the model that labels them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from mmengine.dist import all_gather_object, get_dist_info
from torch import Tensor
from torch.utils.data import DataLoader, default_collate
from tqdm import tqdm

from mmpose_sfda.adaptation.wrapper import EstimatorWrapper
from mmpose_sfda.geometry.views import Keypoints, View
from mmpose_sfda.io.sampling import evenly

_BATCH = 32


@dataclass(frozen=True)
class Pool:
    """The N crops `indices` of `dataset`, in the order of the footage.

    `model.keypoints(network, crops, view)` runs the `network`, which is the teacher as it is now.
    `loading` holds the options of a `DataLoader`, and `labelled` any data set of other crops
    whose true labels the user gave. Any `image_filter` is applied to each batch of images.
    """

    model: EstimatorWrapper
    network: Any
    dataset: Any
    indices: np.ndarray
    loading: dict[str, Any] = field(default_factory=lambda: dict(batch_size=_BATCH))
    labelled: Any = None
    image_filter: Callable[[Tensor], Tensor] | None = None

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def rows(self) -> np.ndarray | None:
        """Each crop's `clip`, `frame` and `box`, if `adapt` cut it from footage."""
        return self.dataset.rows[self.indices] if hasattr(self.dataset, "rows") else None

    def take(self, places: np.ndarray) -> Self:
        """The crops at some `places` among these."""
        return replace(self, indices=self.indices[places])

    def evenly(self, count: int) -> Self:
        """At most `count` of the crops, spread over the footage."""
        return self.take(evenly(np.arange(len(self)), count))

    def with_labels(self, count: int) -> tuple[Self, Keypoints]:
        """At most `count` of the `labelled` crops as a pool of their own, and their labels."""
        indices = evenly(np.arange(len(self.labelled)), count)
        labels = default_collate([self.labelled[int(i)]["keypoints"] for i in indices])
        return replace(self, dataset=self.labelled, indices=indices), labels

    def batches(self, size: int = _BATCH) -> list[View]:
        """All the crops at once, on the model's device."""
        parts = (self.indices[start : start + size] for start in range(0, len(self), size))
        return [
            self._prepared(default_collate([self.dataset[int(i)]["view"] for i in part]))
            for part in parts
        ]

    def map(self, function: Callable[[View], Iterable[Tensor]]) -> list[Tensor]:
        """The (N, ...) tensors, on the CPU, that `function` gives batch by batch.

        Each rank does a part of the work, and gets all of the result.
        """
        rank, ranks = get_dist_info()
        parts = [np.arange(len(self))[each::ranks] for each in range(ranks)]
        loader = DataLoader(
            self.dataset, sampler=self.indices[parts[rank]].tolist(), **self.loading
        )
        shown = tqdm(loader, desc="Labelling", unit="batch", leave=False, disable=rank > 0 or None)
        own = [[each.cpu() for each in function(self._prepared(batch["view"]))] for batch in shown]
        results = [
            batch for part in (all_gather_object(own) if ranks > 1 else [own]) for batch in part
        ]
        order = torch.from_numpy(np.concatenate(parts).argsort())
        return [torch.cat(each)[order] for each in zip(*results)]

    def _prepared(self, crops: View) -> View:
        return self.filtered(self.model.data_preprocessor(crops))

    def filtered(self, crops: View) -> View:
        """`crops` through the `image_filter`."""
        if self.image_filter is None:
            return crops
        return crops._replace(images=self.image_filter(crops.images.float()))

    def scattered(self, values: Tensor) -> Tensor:
        """(N, ...) values in a table with a row for every crop of the data set. The rest are 0."""
        table = values.new_zeros(len(self.dataset), *values.shape[1:])
        return table.index_copy_(0, torch.from_numpy(self.indices), values)
