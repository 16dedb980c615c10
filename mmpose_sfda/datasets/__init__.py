"""Data sets and samplers."""

from mmpose_sfda.datasets.coco_boxes import CocoBoxDataset
from mmpose_sfda.datasets.crops import CropDataset, UnlabelledDataset
from mmpose_sfda.datasets.samplers import SelfPacedSampler, StepSampler

__all__ = ["CocoBoxDataset", "CropDataset", "SelfPacedSampler", "StepSampler", "UnlabelledDataset"]
