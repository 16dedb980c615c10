"""The training stage of `train`: choose a network for the labels, and call the Runner."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config
from mmengine.device import get_device
from mmpose.registry import MODELS

from mmpose_sfda.apis.exports import export
from mmpose_sfda.apis.running import Length, shipped_config, train_to_end
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.backbones import Backbone
from mmpose_sfda.io.labels.prepared import PreparedLabels
from mmpose_sfda.io.source_config import read_config
from mmpose_sfda.io.weights import last_checkpoint, load_strictly, save_checkpoint
from mmpose_sfda.skeletons.habits import can_mirror, keeps_its_axis
from mmpose_sfda.skeletons.layout import Layout

_SMALLEST, _LARGEST_ON_CPU, _LARGEST = 128, 160, 256
_THREE_STAGES_SEE = 211  # pixels, in a ResNet-18. Under that, the fourth only costs time.
_TILT = 30  # degrees, for bodies that keep their axis
_GPU_BATCH, _GPU_WORKERS = 32, 4


def input_side(wanted: float) -> int:
    """The side nearest `wanted` at which a heatmap's cells lie exactly 4 pixels apart.

    The network then need not learn where in the crop it is. Such a side is 3 short of a multiple
    of 32, and costs what that multiple does.
    """
    return 32 * round((wanted + 3) / 32) - 3


@dataclass
class FirstTraining:
    """How `train` trains: from which backbone, for how long, and from which seed."""

    backbone: Backbone
    length: Length
    seed: int
    input_size: int | None
    options: Mapping[str, Any]

    def __post_init__(self) -> None:
        if self.input_size is not None and not 61 <= self.input_size <= 1024:
            raise InputError(f"--input-size must be from 64 to 1024, not {self.input_size}.")
        network = MODELS.build(dict(self.backbone.config, _scope_="mmpose"))
        load_strictly(network, self.backbone.weights, self.backbone.path)

    def _config(self, labels: PreparedLabels, layout: Layout) -> Config:
        config = read_config(shipped_config("_base_/recipes/first_model.py"))
        largest = _LARGEST_ON_CPU if get_device() == "cpu" else _LARGEST
        side = input_side(self.input_size or np.clip(np.median(labels.lengths), _SMALLEST, largest))
        mirror = can_mirror(layout.keypoints, labels.xy)
        estimator, metainfo = config.model.estimator, layout.metainfo(mirror)
        stages = 3 if side < _THREE_STAGES_SEE else 4
        estimator.backbone.update(self.backbone.first(stages))
        estimator.head.in_channels = sum(self.backbone.channels[:stages])
        estimator.head.out_channels = len(layout.keypoints)
        estimator.head.decoder.update(input_size=(side, side), heatmap_size=(side // 4 + 1,) * 2)
        estimator.test_cfg = dict(flip_test=mirror, shift_heatmap=False)
        rotation = _TILT if keeps_its_axis(labels.xy) else 180
        config.train_dataloader.dataset.update(metainfo=metainfo, side=side, rotation=rotation)
        if get_device() != "cpu":
            config.train_dataloader.batch_size = _GPU_BATCH
        pipeline = [
            dict(type="LoadImage"),
            dict(type="GetBBoxCenterScale"),
            dict(type="TopdownAffine", input_size=(side, side), use_udp=True),
            dict(type="PackPoseInputs"),
        ]
        # Nothing is tested in the run. `export` takes the skeleton and the pipeline from here.
        dataset = dict(type="CocoDataset", metainfo=metainfo, pipeline=pipeline)
        config.update(test_dataloader=dict(dataset=dataset), test_cfg={}, test_evaluator=[])
        try:
            config.merge_from_dict({**self.length.options, **self.options})
        except (TypeError, KeyError) as error:
            raise InputError(f"--cfg-options does not fit the recipe: {error}") from error
        return config

    def run(
        self, labels: PreparedLabels, layout: Layout, folder: Path, scratch: Path
    ) -> dict[str, Any]:
        """Train in `folder`, or go on there, and leave `config.py` and `model.pth` in `scratch`.

        Returns:
            What the summary says of the training.
        """
        begun = folder / "run_config.py"
        config = read_config(begun) if last_checkpoint(folder) else self._config(labels, layout)
        index, weights = scratch.absolute() / "labels.npz", scratch.absolute() / "backbone.pth"
        labels.write(index)
        save_checkpoint(self.backbone.weights, weights)
        options = {
            "model.estimator.backbone.init_cfg": dict(type="Pretrained", checkpoint=str(weights)),
            "train_dataloader.dataset.path": str(index),
            "train_dataloader.num_workers": 0 if get_device() == "cpu" else _GPU_WORKERS,
            "randomness.seed": self.seed,
        }
        last, state = train_to_end(config, folder, options, "Training")
        if not (scratch / "model.pth").exists():
            with tempfile.TemporaryDirectory(dir=scratch) as exported:
                for path, name in zip(export(begun, last, exported), ("config.py", "model.pth")):
                    path.replace(scratch / name)
        dataset = config.train_dataloader.dataset
        swaps = {each["name"]: each["swap"] for each in dataset.metainfo.keypoint_info.values()}
        return dict(
            steps=state["meta"]["iter"],
            seed=self.seed,
            input_size=dataset.side,
            rotation=dataset.rotation,
            flip_pairs=[[name, twin] for name, twin in swaps.items() if name < twin],
        )
