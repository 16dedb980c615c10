"""Step 3 of MAPS's Algorithm 1: label every sample, and keep the easy ones."""

from typing import Any

import torch
from mmengine.dist import all_reduce, get_dist_info
from torch import Tensor
from torch.utils.data import DataLoader

from mmpose_sfda.datasets.samplers import easiest
from mmpose_sfda.geometry.views import Keypoints
from mmpose_sfda.models import TeacherStudent
from mmpose_sfda.models.augment import RandomView


def select(model: TeacherStudent, loader: DataLoader, share: float) -> dict[str, Tensor]:
    """Eq. 11: the `selected` indices, with each sample's pseudo label and `difficulty`.

    Each rank scores its own part of the training loader's data set, and all get the whole.
    """
    dataset: Any = loader.dataset
    rank, world_size = get_dist_info()
    part = DataLoader(
        dataset,
        loader.batch_size,
        sampler=range(rank, len(dataset), world_size),
        num_workers=loader.num_workers,
        worker_init_fn=loader.worker_init_fn,
        pin_memory=loader.pin_memory,
    )
    device = model.data_preprocessor.device
    labels = torch.zeros(len(dataset), dataset.metainfo["num_keypoints"], 4, device=device)
    difficulty = torch.zeros(len(dataset), device=device)
    model.eval()
    for batch in map(model.data_preprocessor, part):
        found = model.label(batch["view"], RandomView())
        columns = [found.xy, found.score[..., None], found.valid[..., None]]
        labels[batch["index"]] = torch.cat(columns, dim=-1)
        difficulty[batch["index"]] = model.difficulty(batch["view"], found)
    all_reduce(labels)
    all_reduce(difficulty)
    return dict(
        selected=easiest(difficulty, share).cpu(), difficulty=difficulty.cpu(), labels=labels.cpu()
    )


def pseudo_labels(selection: dict[str, Tensor], index: Tensor) -> Keypoints:
    """The labels that `select` gave the samples `index`."""
    labels = selection["labels"][index]
    return Keypoints(labels[..., :2], labels[..., 2], labels[..., 3] > 0)
