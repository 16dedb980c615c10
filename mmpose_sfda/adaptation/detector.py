"""An MMDetection model, as a source of boxes."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmcv.transforms import Compose
from mmdet.models.detectors import BaseDetector
from mmdet.registry import DATASETS, MODELS
from mmdet.utils import get_test_pipeline_cfg
from mmengine import Config
from mmengine.dataset import pseudo_collate
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope

from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.engine.folding import folded
from mmpose_sfda.engine.precision import Precision, run_at
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.config_errors import explaining_config_errors
from mmpose_sfda.io.source_config import innermost, read_config
from mmpose_sfda.io.weights import estimator_weights, load_strictly


def _classes_in(facts: Any) -> list[str]:
    """The class names in a meta or metainfo. Before MMDetection 3, the key was in capitals."""
    classes = facts.get("classes", facts.get("CLASSES")) if isinstance(facts, dict) else None
    return [classes] if isinstance(classes, str) else [] if classes is None else list(classes)


class Detector:
    """The detector of a config (a file or an `mmdet::` name) and a checkpoint."""

    def __init__(self, config: str | Path, checkpoint: str | Path) -> None:
        settings = Config(read_config(config).to_dict())  # with any imported class as its name
        kind = str(settings.get("model", {}).get("type"))
        with DefaultScope.overwrite_default_scope("mmdet"), explaining_config_errors(config):
            if not issubclass(MODELS.get(kind) or object, BaseDetector):
                raise InputError(f"{config} holds {kind}, which is no MMDetection model. Name one.")
            if not settings.get("test_dataloader"):
                raise InputError(f"{config} has no `test_dataloader`. Name the whole config.")
            network = revert_sync_batchnorm(MODELS.build(settings.model))
            steps = get_test_pipeline_cfg(settings)
            steps = [step for step in steps[1:] if "LoadAnnotations" not in step["type"]]
            self.pipeline = Compose([dict(type="mmdet.LoadImageFromNDArray"), *steps])
            dataset = innermost(settings.test_dataloader.dataset)
            listed = dataset.get("metainfo"), getattr(DATASETS.get(dataset["type"]), "METAINFO", {})
        contents = load_checkpoint(checkpoint)
        load_strictly(network, estimator_weights(contents), checkpoint)
        meta = contents.get("meta", {})
        named = map(_classes_in, (meta.get("dataset_meta"), meta, *listed))
        self.classes = next(filter(None, named), [])
        if not self.classes:
            raise InputError(
                f"Neither {checkpoint} nor {config} names the detector's classes. Give the "
                "config's test data set `metainfo=dict(classes=[...])`."
            )
        self.network = folded(network).to(get_device())
        run_at(Precision("auto"), self.network.get_submodule("backbone"))

    @torch.inference_mode()
    def __call__(self, image: np.ndarray) -> np.ndarray:
        """(N, 6) x1, y1, x2, y2, score and class of what the BGR image shows."""
        with DefaultScope.overwrite_default_scope("mmdet"):
            batch = pseudo_collate([self.pipeline(dict(img=image, img_id=0))])
            found = self.network.test_step(batch)[0].pred_instances  # type: ignore[operator]
        return torch.column_stack([found.bboxes, found.scores, found.labels]).cpu().numpy()
