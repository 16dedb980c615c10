"""Models and losses."""

from mmpose_sfda.models.adversarial import DomainAdaptiveTopdown, DropoutDomainDiscriminator
from mmpose_sfda.models.losses import (
    ConsensusLoss,
    ConsistencyLoss,
    LabelledLoss,
    SelfMixupLoss,
    SelfPacedLoss,
)
from mmpose_sfda.models.source_trainer import SourceTrainer
from mmpose_sfda.models.teacher_student import TeacherStudent
from mmpose_sfda.models.voxelpose import VoxelPoseDA

__all__ = [
    "ConsensusLoss",
    "ConsistencyLoss",
    "DomainAdaptiveTopdown",
    "DropoutDomainDiscriminator",
    "LabelledLoss",
    "SelfMixupLoss",
    "SelfPacedLoss",
    "SourceTrainer",
    "TeacherStudent",
    "VoxelPoseDA",
]
