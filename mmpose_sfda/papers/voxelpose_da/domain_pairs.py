"""Batches that hold labelled source samples and as many unlabelled target samples."""

import math
from collections.abc import Sequence
from typing import Any

from mmengine.dataset import pseudo_collate
from mmengine.registry import FUNCTIONS
from mmpose.registry import DATASETS
from mmpose.structures import PoseDataSample
from torch.utils.data import Dataset

from mmpose_sfda.engine.datasets import build_dataset
from mmpose_sfda.rig.frames import MultiViewDataset


@DATASETS.register_module()
class DomainPairDataset(Dataset):
    """Pairs each labelled source sample with a target sample, whose labels never get out.

    Items are `dict(source=..., target=...)`, under any sampler.
    A pass holds every sample of both: it repeats the source as often as a larger target needs.
    Multi-view frames take `default_collate`; top-down samples take `collate_domains`.
    """

    has_target = True  # so the loop refuses `save_best`, which would choose by the target's labels

    def __init__(self, source: dict[str, Any], target: dict[str, Any] | None) -> None:
        self.source = build_dataset(source)
        self.target = None if target is None else build_dataset(target)
        if isinstance(self.target, MultiViewDataset):
            self.target.labelled = False

    @property
    def metainfo(self) -> dict[str, Any]:
        """The source's."""
        return self.source.metainfo

    def __len__(self) -> int:
        return len(self.source) * math.ceil(len(self.target or [0]) / len(self.source))

    def __getitem__(self, index: int) -> dict[str, Any]:
        pair = dict(source=self.source[index % len(self.source)])
        if self.target is not None:
            target = self.target[index * len(self.target) // len(self)]
            if isinstance(target["data_samples"], PoseDataSample):
                target["data_samples"] = PoseDataSample(metainfo=dict(domain="target"))
            pair["target"] = target
        return pair


@FUNCTIONS.register_module()
def collate_domains(pairs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """One ordinary top-down batch: the source samples, then the target's."""
    return pseudo_collate([pair[domain] for domain in pairs[0] for pair in pairs])
