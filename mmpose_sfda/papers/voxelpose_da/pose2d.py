"""The 2D network that turns every view into heatmaps."""

from collections.abc import Sequence
from typing import Any

import torch
from mmpose.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from mmpose_sfda.adaptation.adapters.heatmap import last_stage
from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.weights import estimator_weights, load_strictly
from mmpose_sfda.papers.voxelpose_da.domain_loss import Domain
from mmpose_sfda.skeletons.humans import COCO17


def _own_part(padded: Tensor, images: Tensor, common: Sequence[int]) -> Tensor:
    """The part of a map of padded images that belongs to `images`."""
    height, width = (
        -(-own * size // whole)
        for own, size, whole in zip(images.shape[2:], padded.shape[2:], common)
    )
    return padded[..., :height, :width]


def see(networks: Any, groups: Sequence[Tensor]) -> list[Domain]:
    """Features and heatmaps for groups of normalised (N, 3, H, W) images of different sizes.

    The groups are padded into one batch. In batches of their own, BatchNorm would treat each
    domain by its own statistics in training, and by neither's at test time.
    """
    common = [max(images.shape[axis] for images in groups) for axis in (2, 3)]
    inputs = torch.cat(
        [
            F.pad(each, (0, common[1] - each.shape[3], 0, common[0] - each.shape[2]))
            for each in groups
        ]
    )
    features = networks.backbone(inputs.contiguous(memory_format=torch.channels_last))
    output = last_stage(networks.head(networks.neck(features) if networks.neck else features))
    counts = [len(images) for images in groups]
    return [
        Domain(*(_own_part(each, images, common) for each in (feature, heatmaps.float())))
        for images, feature, heatmaps in zip(
            groups, features[-1].split(counts), output.split(counts)
        )
    ]


def load_pose2d(networks: nn.Module, source: str, joints: Sequence[str]) -> None:
    """Start backbone, neck and head from a 2D pose model. Its last layer is mapped by name.

    A joint that the 2D model lacks keeps its fresh weights. A checkpoint that does not name its
    joints is taken to have COCO's.
    """
    checkpoint = load_checkpoint(source)
    named = checkpoint.get("meta", {}).get("dataset_meta", {}).get("keypoint_id2name")
    theirs = list(named.values()) if named else list(COCO17.keypoints)
    weights = {
        key.replace("keypoint_head.", "head."): value
        for key, value in estimator_weights(checkpoint).items()
        if not key.startswith("data_preprocessor.")
    }
    parts = nn.ModuleDict(
        {n: part for n in ("backbone", "neck", "head") if (part := getattr(networks, n))}
    )
    shared = [name for name in joints if name in theirs]
    for key, fresh in parts.state_dict().items():
        if key.startswith("head.final_layer.") and key in weights:
            if len(weights[key]) != len(theirs) or not shared:
                raise InputError(
                    f"Cannot map the {len(weights[key])} joints of {source} to {joints}. "
                    "Use a COCO model, or a checkpoint whose `dataset_meta` names its joints."
                )
            mapped = fresh.cpu().clone()
            mapped[[*map(joints.index, shared)]] = weights[key][[*map(theirs.index, shared)]]
            weights[key] = mapped
    load_strictly(parts, weights, source)


def build_part(config: dict[str, Any] | None) -> nn.Module | None:
    """A backbone, neck or head, laid out for the tuned path."""
    return MODELS.build(config).to(memory_format=torch.channels_last) if config else None
