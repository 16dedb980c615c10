"""Models and losses."""

from mmpose_sfda.models.losses import ConsistencyLoss, SelfMixupLoss, SelfPacedLoss
from mmpose_sfda.models.source_trainer import SourceTrainer
from mmpose_sfda.models.teacher_student import TeacherStudent

__all__ = ["ConsistencyLoss", "SelfMixupLoss", "SelfPacedLoss", "SourceTrainer", "TeacherStudent"]
