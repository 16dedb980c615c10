"""The papers' data sets, each read as it is downloaded."""

from mmpose_sfda.datasets.native.animal_pose import NativeAnimalPoseDataset
from mmpose_sfda.datasets.native.h3d import H3DDataset
from mmpose_sfda.datasets.native.lsp import LSPDataset
from mmpose_sfda.datasets.native.rhd import NativeRHDDataset
from mmpose_sfda.datasets.native.surreal import SURREALDataset
from mmpose_sfda.datasets.native.syn_animal import SynAnimal14Dataset, SynAnimal18Dataset
from mmpose_sfda.datasets.native.tigdog import TigDogDataset

__all__ = [
    "H3DDataset",
    "LSPDataset",
    "NativeAnimalPoseDataset",
    "NativeRHDDataset",
    "SURREALDataset",
    "SynAnimal14Dataset",
    "SynAnimal18Dataset",
    "TigDogDataset",
]
