"""Fast prediction with a plain MMPose model: batched, and with BatchNorm folded away."""

from pathlib import Path

import torch
from mmcv.transforms import Compose
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import init_default_scope
from mmpose.datasets.datasets.utils import parse_pose_metainfo
from mmpose.models import TopdownPoseEstimator

from mmpose_sfda.adaptation.datasets.cropper import Cropper
from mmpose_sfda.adaptation.estimators import build_estimator
from mmpose_sfda.adaptation.wrapper import EstimatorWrapper
from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.engine.folding import folded
from mmpose_sfda.geometry.affine import scaled
from mmpose_sfda.geometry.views import Keypoints, View
from mmpose_sfda.io.config_errors import explaining_config_errors
from mmpose_sfda.io.source_config import read_source_config
from mmpose_sfda.io.weights import check_sides, estimator_weights, load_strictly


class Predictor(EstimatorWrapper):
    """The model of a config (a file or an `mmpose::` name) and a checkpoint.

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

    @torch.inference_mode()
    def predict(self, crops: View) -> Keypoints:
        """The keypoints of crops with no context, in their images and on the CPU.

        As in MMPose, the config's `flip_test` averages the outputs for a crop and its mirror.
        """
        crops = self.data_preprocessor(crops)
        images, settings = crops.images.float(), self.reported.test_cfg
        output = self.run(self.reported, images)
        if settings.get("flip_test"):
            mirrored = self.run(self.reported, images.flip(-1))
            mirrored = self.adapter.unflip(mirrored, self.metainfo["flip_indices"], settings)
            output = self.adapter.average(output, mirrored)
        found = self.adapter.decode(output)
        found = crops.to_image(found._replace(xy=scaled(found.xy, *self._stretch)))
        found = found._replace(score=found.score + self.adapter.score_offset)
        return Keypoints(*(part.cpu() for part in found))
