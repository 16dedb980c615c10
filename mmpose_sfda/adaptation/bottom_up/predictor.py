"""Prediction with a model that needs no boxes, such as RTMO, YOLOX-Pose or DEKR."""

import copy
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
from mmpose.registry import MODELS
from torch import Tensor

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


def _as_bodies(found: Any, count: int) -> Bodies:
    xy = np.asarray(found.keypoints, np.float32).reshape(-1, count, 2)
    poses = np.dstack([xy, np.asarray(found.keypoint_scores, np.float32).reshape(-1, count)])
    around = np.c_[xy.min(axis=1) - 1, xy.max(axis=1) + 1]
    boxes, scores = (
        found.get("bboxes", around),
        found.get("bbox_scores", poses[..., 2].mean(axis=1)),
    )
    return Bodies(np.asarray(boxes, np.float32), np.asarray(scores, np.float32).ravel(), poses)


class BottomUpPredictor:
    """The model of a config (a file or an `mmpose::` name) and a checkpoint.

    Example:
        >>> model = BottomUpPredictor("rtmo.py", "rtmo.pth")
        >>> model(image).poses.shape
        (2, 17, 3)
    """

    def __init__(self, config: str | Path, checkpoint: str | Path) -> None:
        init_default_scope("mmpose")
        self.source, self.checkpoint = read_source_config(config), checkpoint
        self.metainfo = parse_pose_metainfo(self.source.metainfo)
        self.names: list[str] = [*self.metainfo["keypoint_id2name"].values()]
        self.layout: dict[str, list] = dict(
            keypoints=self.names, links=[*map(list, self.metainfo["skeleton_links"])]
        )
        with explaining_config_errors(config):
            network = revert_sync_batchnorm(MODELS.build(copy.deepcopy(self.source.estimator)))
            self._pipeline = Compose(self.source.pipeline)
        check_sides(stored := load_checkpoint(checkpoint), self.metainfo, checkpoint)
        load_strictly(network, estimator_weights(stored), checkpoint)
        self.weights: dict[str, Tensor] = network.state_dict()
        self._network: Any = folded(network).to(get_device())

    @torch.no_grad()
    def __call__(self, image: np.ndarray, min_score: float = 0.3) -> Bodies:
        """The bodies in a BGR image, as MMPose's `inference_bottomup` finds them.

        Of poses that repeat each other, the surest is kept.
        """
        sample, count = self._pipeline(dict(self.metainfo, img=image, img_path="")), len(self.names)
        found = _as_bodies(
            self._network.test_step(pseudo_collate([sample]))[0].pred_instances, count
        )
        sound = np.isfinite(found.poses).all(axis=(1, 2)) & np.isfinite(found.boxes).all(axis=1)
        found = found.take(sound & (found.scores >= min_score))
        listed = [dict(keypoints=p[:, :2], score=s) for p, s in zip(found.poses, found.scores)]
        if len(listed) > 1 and count >= 3:
            found = found.take(nearby_joints_nms(listed, num_nearby_joints_thr=count // 3))
        return found.take(np.argsort(-found.scores, kind="stable"))
