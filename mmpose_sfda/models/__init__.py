"""Models and losses."""

from mmpose_sfda.models.adversarial import DomainAdaptiveTopdown, DropoutDomainDiscriminator
from mmpose_sfda.models.losses import ConsistencyLoss, SelfMixupLoss, SelfPacedLoss
from mmpose_sfda.models.source_trainer import SourceTrainer
from mmpose_sfda.models.teacher_student import TeacherStudent
from mmpose_sfda.models.voxelpose import VoxelPoseDA

__all__ = [
    "ConsistencyLoss",
    "DomainAdaptiveTopdown",
    "DropoutDomainDiscriminator",
    "SelfMixupLoss",
    "SelfPacedLoss",
    "SourceTrainer",
    "TeacherStudent",
    "VoxelPoseDA",
]
