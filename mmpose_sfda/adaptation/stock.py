"""Makes the training set-up of a stock MMPose config fit for a run without labels."""

import copy
import logging
from typing import Any

from mmcv.transforms import Compose, LoadImageFromFile
from mmengine.dataset import InfiniteSampler
from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner
from mmengine.runner.loops import _InfiniteDataloaderIterator
from mmpose.datasets.transforms import GetBBoxCenterScale, TopdownAffine

from mmpose_sfda.adaptation.datasets.crops import UnlabelledDataset
from mmpose_sfda.errors import InputError

_NEED_LABELS = ("GenerateTarget", "RandomHalfBody")
_CONTEXT = 1.5


def _with_pipeline(dataset: Any) -> Any:
    """The data set inside wrappers such as `RepeatDataset`."""
    while not hasattr(dataset, "pipeline"):
        if not hasattr(dataset, "dataset"):
            raise InputError(
                f"TeacherStudent cannot cut crops from a {type(dataset).__name__}. Train on one "
                "top-down data set, or on a CombinedDataset."
            )
        dataset = dataset.dataset
    return dataset


def plain_crops(dataset: Any) -> UnlabelledDataset:
    """The crops of a training set, cut without the random steps of its pipeline."""
    plain = copy.copy(_with_pipeline(dataset))
    kinds = (LoadImageFromFile, GetBBoxCenterScale, TopdownAffine)
    plain.pipeline = Compose(
        [each for each in plain.pipeline.transforms if isinstance(each, kinds)]
    )
    return UnlabelledDataset(plain, _CONTEXT)


def keep_labels_from_pipeline(runner: Runner) -> None:
    """Take out the steps that read labels: the target has none, or must not be trained on them."""
    loop: Any = runner.train_loop
    pipeline = _with_pipeline(loop.dataloader.dataset).pipeline
    names = [type(each).__name__ for each in pipeline.transforms]
    pipeline.transforms = [s for s, n in zip(pipeline.transforms, names) if n not in _NEED_LABELS]
    for hook in runner.hooks:
        if later := getattr(hook, "switch_pipeline", None):
            hook.switch_pipeline = [step for step in later if step["type"] not in _NEED_LABELS]
    if dropped := [name for name in names if name in _NEED_LABELS]:
        runner.logger.info(f"Training without the steps that read labels: {', '.join(dropped)}")
        if hasattr(loop, "dataloader_iterator"):  # its workers hold the old pipeline
            loop.dataloader._iterator = loop.dataloader_iterator = None
            if isinstance(sampler := loop.dataloader.sampler, InfiniteSampler):
                sampler.indices = sampler._indices_of_rank()  # the old iterator has closed them
            loop.dataloader_iterator = _InfiniteDataloaderIterator(loop.dataloader)


def keep_labels_from_hooks(runner: Runner) -> None:
    """Switch off `save_best`, which nearly every stock config brings."""
    for hook in runner.hooks:
        if isinstance(hook, CheckpointHook) and hook.save_best is not None:
            hook.save_best = None
            message = "`save_best` is off: it would let the target's labels choose the model."
            runner.logger.log(logging.WARNING, message)
