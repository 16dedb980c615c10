"""An MMDetection model, as a source of boxes."""

from pathlib import Path

import numpy as np
import torch
from mmcv.transforms import Compose
from mmdet.models.detectors import BaseDetector
from mmdet.registry import DATASETS, MODELS
from mmdet.utils import get_test_pipeline_cfg
from mmengine.dataset import pseudo_collate
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope

from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.engine.folding import folded
from mmpose_sfda.engine.precision import Precision, run_at
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.source_config import innermost, read_config
from mmpose_sfda.io.weights import estimator_weights, load_strictly


class Detector:
    """The detector of a config (a file or an `mmdet::` name) and a checkpoint."""

    def __init__(self, config: str | Path, checkpoint: str | Path) -> None:
        settings = read_config(config)
        kind = str(settings.get("model", {}).get("type"))
        with DefaultScope.overwrite_default_scope("mmdet"):
            if not issubclass(MODELS.get(kind) or object, BaseDetector):
                raise InputError(f"{config} holds {kind}, which is no MMDetection model. Name one.")
            network = revert_sync_batchnorm(MODELS.build(settings.model))
            steps = get_test_pipeline_cfg(settings)
            steps = [step for step in steps[1:] if "LoadAnnotations" not in step["type"]]
            self.pipeline = Compose([dict(type="mmdet.LoadImageFromNDArray"), *steps])
            dataset = innermost(settings.test_dataloader.dataset)
            listed = dataset.get("metainfo") or DATASETS.get(dataset["type"]).METAINFO
        contents = load_checkpoint(checkpoint)
        load_strictly(network, estimator_weights(contents), checkpoint)
        trained_on = contents.get("meta", {}).get("dataset_meta") or {}
        classes = trained_on.get("classes") or listed["classes"]
        self.classes = [classes] if isinstance(classes, str) else list(classes)
        self.network = folded(network).to(get_device())
        run_at(Precision("auto"), self.network.get_submodule("backbone"))

    @torch.inference_mode()
    def __call__(self, image: np.ndarray) -> np.ndarray:
        """(N, 6) x1, y1, x2, y2, score and class of what the BGR image shows."""
        with DefaultScope.overwrite_default_scope("mmdet"):
            batch = pseudo_collate([self.pipeline(dict(img=image, img_id=0))])
            found = self.network.test_step(batch)[0].pred_instances  # type: ignore[operator]
        return torch.column_stack([found.bboxes, found.scores, found.labels]).cpu().numpy()
