"""Data sets and samplers."""

from mmpose_sfda.datasets import multiview, native
from mmpose_sfda.datasets.coco_boxes import CocoBoxDataset
from mmpose_sfda.datasets.crops import CropDataset, Crops, UnlabelledDataset
from mmpose_sfda.datasets.domain_pairs import DomainPairDataset
from mmpose_sfda.datasets.samplers import SelfPacedSampler, StepSampler
from mmpose_sfda.datasets.stored_crops import StoredCropDataset

__all__ = [
    "CocoBoxDataset",
    "CropDataset",
    "Crops",
    "DomainPairDataset",
    "SelfPacedSampler",
    "StepSampler",
    "StoredCropDataset",
    "UnlabelledDataset",
    "multiview",
    "native",
]
