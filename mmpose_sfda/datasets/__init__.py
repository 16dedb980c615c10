"""Data sets and samplers."""

from mmpose_sfda.datasets import multiview, native
from mmpose_sfda.datasets.coco_boxes import CocoBoxDataset
from mmpose_sfda.datasets.crops import CropDataset, UnlabelledDataset
from mmpose_sfda.datasets.domain_pairs import DomainPairDataset
from mmpose_sfda.datasets.samplers import SelfPacedSampler, StepSampler

__all__ = [
    "CocoBoxDataset",
    "CropDataset",
    "DomainPairDataset",
    "SelfPacedSampler",
    "StepSampler",
    "UnlabelledDataset",
    "multiview",
    "native",
]
