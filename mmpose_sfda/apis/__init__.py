"""What the command line and Python users call: one function a command."""

from mmpose_sfda.apis.adapting import AdaptSummary, adapt
from mmpose_sfda.apis.browsing import browse
from mmpose_sfda.apis.conversion import convert_voxelpose
from mmpose_sfda.apis.demos import DemoSummary, demo
from mmpose_sfda.apis.estimating import PoseEstimator, Poses
from mmpose_sfda.apis.exports import export
from mmpose_sfda.apis.first_model import TrainSummary, train
from mmpose_sfda.apis.predicting import PredictSummary, predict
from mmpose_sfda.apis.rig_calibrating import RigCalibrateSummary, rig_calibrate
from mmpose_sfda.apis.rig_checking import rig_check
from mmpose_sfda.apis.rig_predicting import rig_predict
from mmpose_sfda.apis.rig_summaries import RigCheckSummary, RigPredictSummary, RigTrainSummary
from mmpose_sfda.apis.rig_training import rig_train
from mmpose_sfda.apis.running import shipped_config
from mmpose_sfda.apis.suggesting import SuggestSummary, suggest

__all__ = [
    "AdaptSummary",
    "DemoSummary",
    "PoseEstimator",
    "Poses",
    "PredictSummary",
    "RigCalibrateSummary",
    "RigCheckSummary",
    "RigPredictSummary",
    "RigTrainSummary",
    "SuggestSummary",
    "TrainSummary",
    "adapt",
    "browse",
    "convert_voxelpose",
    "demo",
    "export",
    "predict",
    "rig_calibrate",
    "rig_check",
    "rig_predict",
    "rig_train",
    "shipped_config",
    "suggest",
    "train",
]
