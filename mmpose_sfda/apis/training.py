"""The training stage of `adapt`: cut the crops, build a config, and call the Runner."""

import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.device import get_device
from tqdm import tqdm

from mmpose_sfda.adaptation.datasets.stored_crops import store_crops
from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.apis.predicting import nothing_decodes
from mmpose_sfda.apis.running import Length, shipped_config, train_to_end
from mmpose_sfda.engine.budget import seconds_of
from mmpose_sfda.errors import check_choice
from mmpose_sfda.io.files import read_json
from mmpose_sfda.io.instances import Instances
from mmpose_sfda.io.rig_clips import RigClips
from mmpose_sfda.io.source_config import read_config

RECIPES = ("default", "maps", "mean-teacher")
_MINUTES, _POOL_BYTES = 10, 4 << 30
# A crop is worth keeping if the time allows this many passes over it, or steps this many draws.
_PASSES, _DRAWS = 30, 4
_FEWEST_CROPS, _BATCH, _CHECKPOINTS = 256, 16, 10


def _store(path: Path, source: Predictor, instances: Instances, context: float) -> None:
    batches = source.cropper(context).batches(instances, _BATCH)
    total = math.ceil(len(instances) / _BATCH)
    shown = tqdm(batches, desc="Cutting crops", total=total, unit="batch", disable=None)
    if not store_crops(path, shown, source.adapter.input_size):
        raise nothing_decodes(instances.footage)


@dataclass
class Training:
    """What `adapt` takes of that name."""

    recipe: str
    minutes: float | None
    iters: int | None
    seed: int

    def __post_init__(self) -> None:
        check_choice("recipe", self.recipe, RECIPES)
        self.minutes, self.iters = Length.of(self.minutes, self.iters, _MINUTES)

    def run(
        self,
        source: Predictor,
        checkpoint: str | Path,
        instances: Instances,
        labelled: Instances | None,
        clips: RigClips | None,
        folder: Path,
    ) -> tuple[Path, dict[str, Any]]:
        """Train in `folder`, or go on there. Returns the last checkpoint, and a summary."""
        start = time.perf_counter()
        config = shipped_config(f"_base_/recipes/{self.recipe.replace('-', '_')}.py")
        context = read_config(config).train_dataloader.dataset.get("context", 1.0)
        if not (folder / "crops.npz").exists():
            size = self._pool_size(source, context)
            pool = clips.some(instances, size) if clips else instances.evenly(size)
            _store(folder / "crops.npz", source, pool, context)
        options = self._options(source, checkpoint, folder / "crops.npz")
        if labelled:
            if not (folder / "labelled.npz").exists():
                _store(folder / "labelled.npz", source, labelled, context)
            dataset = self._dataset(source, folder / "labelled.npz")
            options["model.losses.labelled"] = dict(type="LabelledLoss", dataset=dataset)
            options["default_hooks.guard.has_labels"] = True
        if clips:
            clips.write(folder / "rig.json")
            options["model.losses.consensus.rig"] = str(folder.absolute() / "rig.json")
        if self.minutes:  # at least a part of it, however slowly the footage decodes
            spent = (time.perf_counter() - start) / 60
            options["train_cfg.minutes"] = max(self.minutes - spent, self.minutes / 2)

        last, state = train_to_end(config, folder, options, "Adapting")
        info = state["message_hub"]["runtime_info"]
        guard = read_json(folder / "guard.json")
        # The paper's recipes have no choice to record: they always take the target's.
        statistics = info.get("statistics", "source" if self.recipe == "default" else "target")
        return last, dict(
            recipe=self.recipe,
            seed=self.seed,
            steps=state["meta"]["iter"],
            labelled=len(labelled or ()),
            adapted=guard["chosen"] is not None,
            verdict=guard["verdict"],
            statistics=statistics if guard["chosen"] is not None else "source",
            rounds=info.get("rounds", []),
            guard={key: guard[key] for key in ("chosen", "source", "checks")},
        )

    def _pool_size(self, source: Predictor, context: float) -> int:
        """The most crops that the run could make use of."""
        if self.minutes:
            blank = dict(img=np.zeros((8, 8, 3), np.uint8), bbox=np.array([[0.0, 0, 8, 8]]))
            crop = source.cropper()(blank)
            batch = type(crop)(*(part.expand(_BATCH, *part.shape) for part in crop))
            seconds = seconds_of(lambda: source.predict(batch), 3, 1.0) / _BATCH
            useful = 60 * self.minutes / (_PASSES * seconds)
        else:
            useful = (self.iters or 0) * _BATCH / _DRAWS
        room = _POOL_BYTES / (3 * math.prod(source.cropper(context).size))
        return max(_FEWEST_CROPS, int(min(useful, room)))

    @staticmethod
    def _dataset(source: Predictor, path: Path) -> dict[str, Any]:
        return dict(
            type="StoredCropDataset",
            path=str(path.absolute()),
            metainfo=source.source.metainfo,
            pipeline=source.source.pipeline,
        )

    def _options(self, source: Predictor, checkpoint: str | Path, crops: Path) -> dict[str, Any]:
        local = Path(checkpoint).expanduser()
        on_cpu = get_device() == "cpu"
        return {
            "model.estimator": source.source.estimator,
            "model.source_checkpoint": str(local.absolute() if local.exists() else checkpoint),
            "dataset_type": source.source.dataset_type,
            "custom_imports.imports": ["mmpose_sfda", *source.source.imports],
            "train_dataloader.dataset": dict(self._dataset(source, crops), _delete_=True),
            "train_dataloader.batch_size": _BATCH,
            "train_dataloader.num_workers": 0 if on_cpu else 2,
            "train_dataloader.pin_memory": not on_cpu,
            "default_hooks.guard.type": "GuardHook",
            "default_hooks.checkpoint.count": _CHECKPOINTS,
            "default_hooks.checkpoint.max_keep_ckpts": 1,
            "randomness.seed": self.seed,
            **Length(self.minutes, self.iters).options,
        }
