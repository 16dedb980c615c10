"""An MMDetection model, as a source of boxes."""

from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from mmcv.transforms import Compose
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.models.detectors import BaseDetector, SingleStageDetector
from mmdet.registry import DATASETS, MODELS
from mmdet.utils import get_test_pipeline_cfg
from mmengine import Config
from mmengine.dataset import pseudo_collate
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten
from torchvision.ops import box_iou

from mmpose_sfda.compat.checkpoints import load_checkpoint
from mmpose_sfda.engine.compiled import Outputs, Traceable
from mmpose_sfda.engine.fastest import TOLERATED, Fastest, relative_error
from mmpose_sfda.engine.folding import folded
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.config_errors import explaining_config_errors
from mmpose_sfda.io.source_config import innermost, read_config
from mmpose_sfda.io.weights import estimator_weights, load_strictly

_SURE = 0.25  # the score from which a box counts when two engines are compared
_FEATURE_ERROR = 0.02  # what a backbone's features may be off by, as bf16's are


def _classes_in(facts: Any) -> list[str]:
    """The class names in a meta or metainfo. Before MMDetection 3, the key was in capitals."""
    classes = facts.get("classes", facts.get("CLASSES")) if isinstance(facts, dict) else None
    return [classes] if isinstance(classes, str) else [] if classes is None else list(classes)


def _as_rows(found: Any) -> Tensor:
    return torch.column_stack([found.bboxes, found.scores, found.labels])


def box_disagreement(exact: Tensor, other: Tensor) -> float:
    """The mean loss of overlap, or change of score, between two sets of (N, 6) boxes."""
    changes = []
    for some, rest in ((exact, other), (other, exact)):
        some, rest = some[some[:, 4] >= _SURE], torch.cat([rest, rest.new_full((1, 6), -1)])
        overlaps = box_iou(some[:, :4], rest[:, :4]).nan_to_num() * (some[:, 5:] == rest[:, 5])
        changes.append(
            torch.maximum(1 - overlaps, (some[:, 4:5] - rest[:, 4]).abs()).amin(dim=1).clamp(max=1)
        )
    return float(torch.cat(changes).mean())  # NaN if neither has a sure box


class Detector:
    """The detector of a config (a file or an `mmdet::` name) and a checkpoint.

    On a CPU, a long job moves to a faster engine that agrees with fp32: see `Fastest`.

    Args:
        unnamed: How many classes it may be taken to have, if neither file names them.

    Example:
        >>> Detector("mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco.py", "rtmdet.pth")(image)
    """

    def __init__(self, config: str | Path, checkpoint: str | Path, unnamed: int = 0) -> None:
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
        self.classes = next(filter(None, named), [""] * unnamed)
        if not self.classes:
            raise InputError(
                f"Neither {checkpoint} nor {config} names the detector's classes. Give the "
                "config's test data set `metainfo=dict(classes=[...])`."
            )
        self.network = cast(Any, folded(network))
        self.network.to(memory_format=torch.channels_last).to(get_device())
        head = getattr(self.network, "bbox_head", None)
        # The engine takes all of a dense detector's layers, and of any other the backbone.
        self._dense = type(self.network).predict is SingleStageDetector.predict and (
            getattr(type(head), "predict", None) is BaseDenseHead.predict
        )
        stock = self._dense_layers if self._dense else self.network.backbone.forward
        layers = Traceable(self.network, partial(self._outputs, stock))
        self.engine = Fastest(layers, self._disagreement)
        if not self._dense:
            self.network.backbone.forward = self._run

    def expect(self, images: int) -> None:
        """Say that about this many images will come, so that a faster engine is set up early."""
        self.engine.expect(images)

    def _dense_layers(self, images: Tensor) -> Any:
        features = self.network.extract_feat(images)
        with torch.autocast(images.device.type, enabled=False):  # bf16 is too coarse for a box
            return self.network.bbox_head(tuple(each.float() for each in features))

    def _outputs(self, layers: Any, images: Tensor) -> Outputs:
        outputs, self._nesting = tree_flatten(
            layers(images.contiguous(memory_format=torch.channels_last))
        )
        return tuple(outputs)

    def _run(self, images: Tensor) -> Any:
        self._input_shape = tuple(images.shape[2:])
        return tree_unflatten([each.contiguous() for each in self.engine(images)], self._nesting)

    def _boxes(self, outputs: Any, facts: list[dict[str, Any]]) -> list[Tensor]:
        head = self.network.bbox_head
        found = head.predict_by_feat(*outputs, batch_img_metas=facts, rescale=True)
        return list(map(_as_rows, found))

    def _disagreement(self, exact: Outputs, other: Outputs) -> float:
        if not self._dense:
            return relative_error(exact, other) * TOLERATED / _FEATURE_ERROR
        shapes = dict.fromkeys(("img_shape", "ori_shape", "pad_shape"), self._input_shape)
        facts = [dict(shapes, scale_factor=(1.0, 1.0))] * len(exact[0])
        boxes = (self._boxes(tree_unflatten(each, self._nesting), facts) for each in (exact, other))
        return float(torch.tensor([box_disagreement(*pair) for pair in zip(*boxes)]).nanmean())

    @torch.inference_mode()
    def __call__(self, image: np.ndarray) -> np.ndarray:
        """(N, 6) x1, y1, x2, y2, score and class of what the BGR image shows."""
        with DefaultScope.overwrite_default_scope("mmdet"):
            batch = pseudo_collate([self.pipeline(dict(img=image, img_id=0))])
            if not self._dense:
                return _as_rows(self.network.test_step(batch)[0].pred_instances).cpu().numpy()
            batch = self.network.data_preprocessor(batch)
            facts = [each.metainfo for each in batch["data_samples"]]
            return self._boxes(self._run(batch["inputs"]), facts)[0].cpu().numpy()
