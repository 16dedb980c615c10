"""Prediction with a model that needs no boxes, such as RTMO, YOLOX-Pose or DEKR."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from mmcv.transforms import Compose
from mmengine import Config
from mmengine.dataset import pseudo_collate
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import init_default_scope
from mmpose.datasets.datasets.utils import parse_pose_metainfo
from mmpose.evaluation.functional import nearby_joints_nms
from mmpose.models import BottomupPoseEstimator
from mmpose.registry import MODELS

from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.engine.folding import folded
from mmpose_sfda.io.config_errors import explaining_config_errors
from mmpose_sfda.io.source_config import read_source_config
from mmpose_sfda.io.weights import check_sides, estimator_weights, load_strictly


class Bodies(NamedTuple):
    """The N bodies in one image, the surest first."""

    boxes: np.ndarray  # (N, 4) x1, y1, x2, y2
    scores: np.ndarray  # (N,)
    poses: np.ndarray  # (N, K, 3) x, y and score

    def take(self, rows: Any) -> Bodies:
        """Those with these indices, or under this mask."""
        return Bodies(*(part[rows] for part in self))


def is_bottom_up(config: Config) -> bool:
    """Whether the config's model takes whole frames."""
    kind = config.to_dict().get("model", {}).get("type")
    return str(kind).rpartition(".")[2] == "BottomupPoseEstimator"


def build_bottom_up(config: dict[str, Any], origin: object) -> BottomupPoseEstimator:
    """The estimator of an MMPose config's `model`."""
    with explaining_config_errors(origin):
        return revert_sync_batchnorm(MODELS.build(copy.deepcopy(config)))


def _as_bodies(found: Any, count: int) -> Bodies:
    xy = np.asarray(found.keypoints, np.float32).reshape(-1, count, 2)
    poses = np.dstack([xy, np.asarray(found.keypoint_scores, np.float32).reshape(-1, count)])
    around = np.c_[xy.min(axis=1) - 1, xy.max(axis=1) + 1]
    boxes, scores = (
        found.get("bboxes", around),
        found.get("bbox_scores", poses[..., 2].mean(axis=1)),
    )
    return Bodies(np.asarray(boxes, np.float32), np.asarray(scores, np.float32).ravel(), poses)


class BodyFinder:
    """Runs a network through its config's test `pipeline`, like MMPose's `inference_bottomup`."""

    def __init__(self, pipeline: Sequence[dict[str, Any]], metainfo: dict[str, Any]) -> None:
        self._pipeline, self._metainfo = Compose(list(pipeline)), metainfo

    @torch.no_grad()
    def __call__(self, network: Any, image: np.ndarray, min_score: float) -> Bodies:
        """The bodies in a BGR image. Of poses that repeat each other, the surest is kept."""
        sample = self._pipeline(dict(self._metainfo, img=image, img_path=""))
        count = self._metainfo["num_keypoints"]
        found = _as_bodies(network.test_step(pseudo_collate([sample]))[0].pred_instances, count)
        sound = np.isfinite(found.poses).all(axis=(1, 2)) & np.isfinite(found.boxes).all(axis=1)
        found = found.take(sound & (found.scores >= min_score))
        listed = [dict(keypoints=p[:, :2], score=s) for p, s in zip(found.poses, found.scores)]
        if len(listed) > 1 and count >= 3:
            found = found.take(nearby_joints_nms(listed, num_nearby_joints_thr=count // 3))
        return found.take(np.argsort(-found.scores, kind="stable"))


class BottomUpPredictor:
    """The model of a config (a file or an `mmpose::` name) and a checkpoint.

    Example:
        >>> model = BottomUpPredictor("rtmo.py", "rtmo.pth")
        >>> model(image).poses.shape
        (2, 17, 3)
    """

    def __init__(self, config: str | Path, checkpoint: str | Path) -> None:
        init_default_scope("mmpose")
        self.source = read_source_config(config)
        self.metainfo = parse_pose_metainfo(self.source.metainfo)
        self.names: list[str] = [*self.metainfo["keypoint_id2name"].values()]
        self.layout: dict[str, list] = dict(
            keypoints=self.names, links=[*map(list, self.metainfo["skeleton_links"])]
        )
        network, stored = (
            build_bottom_up(self.source.estimator, config),
            load_checkpoint(checkpoint),
        )
        check_sides(stored, self.metainfo, checkpoint)
        load_strictly(network, estimator_weights(stored), checkpoint)
        self.network = folded(network).to(get_device())
        with explaining_config_errors(config):
            self._find = BodyFinder(self.source.pipeline, self.metainfo)

    def __call__(self, image: np.ndarray, min_score: float = 0.3) -> Bodies:
        """The bodies in a BGR image."""
        return self._find(self.network, image, min_score)
