"""Loops, hooks and optimisers for mmengine's Runner."""

from mmpose_sfda.engine.checkpoint_hook import AtomicCheckpointHook
from mmpose_sfda.engine.eval_loops import ReportTestLoop, ReportValLoop
from mmpose_sfda.engine.guard import GuardHook
from mmpose_sfda.engine.mean_teacher_hook import MeanTeacherHook
from mmpose_sfda.engine.optim import FusedOptimWrapperConstructor, RelativeStepLR
from mmpose_sfda.engine.statistics_hook import StatisticsHook
from mmpose_sfda.engine.train_loop import SeededTrainLoop
from mmpose_sfda.engine.transpar import TransParOptimWrapper

__all__ = [
    "AtomicCheckpointHook",
    "FusedOptimWrapperConstructor",
    "GuardHook",
    "MeanTeacherHook",
    "RelativeStepLR",
    "ReportTestLoop",
    "ReportValLoop",
    "SeededTrainLoop",
    "StatisticsHook",
    "TransParOptimWrapper",
]
