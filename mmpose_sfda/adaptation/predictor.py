"""Fast prediction with a plain MMPose model: batched, and on the fastest engine."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from mmcv.transforms import Compose
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import init_default_scope
from mmpose.datasets.datasets.utils import parse_pose_metainfo
from mmpose.models import TopdownPoseEstimator
from torch import Tensor

from mmpose_sfda.adaptation.datasets.cropper import Cropper
from mmpose_sfda.adaptation.estimators import build_estimator, normalise
from mmpose_sfda.adaptation.wrapper import EstimatorWrapper
from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.engine.compiled import Engine, Outputs, Traceable
from mmpose_sfda.engine.fastest import Fastest
from mmpose_sfda.engine.folding import folded
from mmpose_sfda.geometry.affine import scaled
from mmpose_sfda.geometry.views import Keypoints, View
from mmpose_sfda.io.config_errors import explaining_config_errors
from mmpose_sfda.io.instances import Instances
from mmpose_sfda.io.sampling import evenly
from mmpose_sfda.io.source_config import read_source_config
from mmpose_sfda.io.weights import check_sides, estimator_weights, load_strictly

_LEAST_WEIGHT = 0.05  # of a keypoint that the model does not see
_SAMPLED_FRAMES = 200


def _early_in_each_clip(instances: Instances, count: int) -> Instances:
    """Up to `count` of them, as varied as they can be without decoding far into any video."""
    rows = instances.rows
    clips = evenly(np.unique(rows["clip"]), count)
    early = rows["frame"] < rows["frame"].min() + _SAMPLED_FRAMES / len(clips)
    footage = replace(instances.footage, skipped={})  # damage is reported by the whole pass
    return Instances(footage, rows[early & np.isin(rows["clip"], clips)]).evenly(count)


class Predictor(EstimatorWrapper):
    """The model of a config (a file or an `mmpose::` name) and a checkpoint.

    On a CPU, a long job moves to a faster engine that agrees with fp32: see `Fastest`.

    Example:
        >>> model = Predictor("my_config.py", "my_model.pth")
        >>> crop = model.cropper()(dict(img=image, bbox=np.array([[10.0, 20, 90, 140]])))
        >>> model.predict(default_collate([crop])).xy
    """

    def __init__(self, config: str | Path, checkpoint: str | Path, precision: str = "auto") -> None:
        init_default_scope("mmpose")
        source = read_source_config(config)
        network = revert_sync_batchnorm(build_estimator(source.estimator, config))
        super().__init__(network, precision, None, 1.0)
        self.source, self.origin = source, config
        self.metainfo = parse_pose_metainfo(source.metainfo)
        self.names: list[str] = list(self.metainfo["keypoint_id2name"].values())
        contents = load_checkpoint(checkpoint)
        load_strictly(network, estimator_weights(contents), checkpoint)
        check_sides(contents, self.metainfo, checkpoint)
        self.network = folded(network)
        cropper = self.cropper()
        self.check_crops(cropper.input_size, len(self.names), config)
        # UDP measures a side as its pixels less one. Some configs use it in the codec or the crop
        # alone, and MMPose's keypoints are then stretched by up to a pixel.
        power = getattr(self.adapter, "udp", False) - cropper.use_udp
        self._stretch = [(side / (side - 1)) ** power for side in cropper.input_size]
        self.to(get_device())
        layers = Traceable(self.network, self.outputs_in_torch)
        self.engine = Fastest(layers, self._disagreement, precision)

    @property
    def reported(self) -> TopdownPoseEstimator:
        return self.network  # type: ignore[return-value]

    @property
    def layout(self) -> dict[str, list]:
        """The `keypoints`' names, and the `links` between them by index."""
        return dict(
            keypoints=self.names, links=[list(each) for each in self.metainfo["skeleton_links"]]
        )

    def cropper(self, context: float = 1.0) -> Cropper:
        """What cuts this model's crops."""
        with explaining_config_errors(self.origin):
            steps = Compose(self.source.pipeline).transforms
        return Cropper(steps, self.metainfo["flip_indices"], context, self.origin)

    def expect(self, instances: Instances) -> None:
        """Say which crops will come, so that a faster engine can be set up before the first."""

        def sample(count: int) -> Tensor:
            batches = self.cropper().batches(_early_in_each_clip(instances, count), count)
            none = torch.zeros(0, 3, *self.adapter.input_size[::-1], dtype=torch.uint8)
            return torch.cat([none, *(crops.images for _, crops in batches)])

        passes = 2 if self.reported.test_cfg.get("flip_test") else 1
        self.engine.expect(passes * len(instances), sample)

    def outputs_in_torch(self, images: Tensor) -> Outputs:
        """The head's output alone, for (B, 3, H, W) BGR images from 0 to 255."""
        inputs = normalise(self.reported.data_preprocessor, images.float())
        return (self.adapter.gather(self.reported(inputs, None, mode="tensor")),)

    def _disagreement(self, exact: Outputs, other: Outputs) -> float:
        """How far keypoints move, in twentieths of the input's side, or else their scores change.

        Each counts by its score, and for at most 1.
        """
        first, second = (self.adapter.decode(each[0].contiguous()) for each in (exact, other))
        moved = (first.xy - second.xy).norm(dim=-1) / (0.05 * max(self.adapter.input_size))
        changes = torch.maximum(moved, (first.score - second.score).abs()).clamp(max=1)
        weights = first.score.clamp(min=_LEAST_WEIGHT)
        return float((changes * weights).sum() / weights.sum())

    def output(self, images: Tensor, engine: Engine) -> Tensor:
        """The head's. As in MMPose, the config's `flip_test` averages it with the mirror's."""
        settings = self.reported.test_cfg
        if not settings.get("flip_test"):
            return engine(images)[0].contiguous()
        output, mirrored = engine(torch.cat([images, images.flip(-1)]))[0].contiguous().chunk(2)
        mirrored = self.adapter.unflip(mirrored, self.metainfo["flip_indices"], settings)
        return self.adapter.average(output, mirrored)

    @torch.inference_mode()
    def predict(self, crops: View) -> Keypoints:
        """The keypoints of crops with no context, in their images and on the CPU."""
        crops = self.data_preprocessor(crops)
        found = self.adapter.decode(self.output(crops.images, self.engine))
        found = crops.to_image(found._replace(xy=scaled(found.xy, *self._stretch)))
        found = found._replace(score=found.score + self.adapter.score_offset)
        return Keypoints(*(part.cpu() for part in found))
