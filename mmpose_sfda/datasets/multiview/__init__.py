"""Data sets of calibrated multi-view frames."""

from mmpose_sfda.datasets.multiview.base import MultiViewDataset
from mmpose_sfda.datasets.multiview.campus_shelf import CampusDataset, ShelfDataset
from mmpose_sfda.datasets.multiview.panoptic import PanopticDataset
from mmpose_sfda.datasets.multiview.rendered import RenderedScenesDataset
from mmpose_sfda.datasets.multiview.simulated import SimulatedRigDataset

__all__ = [
    "CampusDataset",
    "MultiViewDataset",
    "PanopticDataset",
    "RenderedScenesDataset",
    "ShelfDataset",
    "SimulatedRigDataset",
]
