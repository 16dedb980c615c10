"""The training stage of `adapt`: cut the crops, build a config, and call the Runner."""

import copy
import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config
from mmengine.device import get_device
from tqdm import tqdm

from mmpose_sfda.adaptation.datasets.stored_crops import store_crops
from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.apis.inference import nothing_decodes
from mmpose_sfda.apis.running import Length, train_to_end
from mmpose_sfda.engine.budget import seconds_of
from mmpose_sfda.engine.hooks import hook_states
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import read_json
from mmpose_sfda.io.instances import Instances
from mmpose_sfda.io.rig_clips import RigClips
from mmpose_sfda.io.source_config import custom_imports, read_config
from mmpose_sfda.io.weights import last_checkpoint

_POOL_BYTES = 4 << 30
# A crop is worth keeping if the time allows this many passes over it, or steps this many draws.
_PASSES, _DRAWS = 30, 4
_SOURCE_SHARE_WITH_LABELS = 0.35  # in every layer, since true labels teach the late ones too
_PATIENCE = 2  # the guard's, in a run by minutes. One by `iters` takes all its steps
_FEWEST_CROPS, _BATCH, _CHECKPOINTS = 256, 16, 10


def _store(path: Path, source: Predictor, instances: Instances, context: float) -> None:
    batches = source.cropper(context).batches(instances, _BATCH)
    total = math.ceil(len(instances) / _BATCH)
    shown = tqdm(batches, desc="Cutting crops", total=total, unit="batch", disable=None)
    if not store_crops(path, shown, source.adapter.input_size):
        raise nothing_decodes(instances.footage)


def with_rig(config: Config, clips: Path) -> dict[str, Any]:
    """The options under which the rig's cameras refine the labels last."""
    losses = {name: loss or {} for name, loss in config.model.losses.items()}
    name = next((n for n, loss in losses.items() if loss.get("type") == "ConsensusLoss"), None)
    if name is None:
        raise InputError("--calibration needs a recipe with a ConsensusLoss, such as the default.")
    refiners = [dict(each) for each in losses[name].get("refiners", ())]
    own = next((each for each in refiners if each["type"] == "RigRefiner"), dict(type="RigRefiner"))
    others = [each for each in refiners if each is not own]
    return {
        f"model.losses.{name}.refiners": [*others, own | dict(clips=str(clips))],
        f"model.losses.{name}.rounds": 1,  # one camera's votes must not overrule the rig
    }


@dataclass
class Training:
    """How `adapt` trains: by which recipe, for how long, and from which seed."""

    recipe: Config
    length: Length
    seed: int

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
        begun = folder / "run_config.py"
        # A run goes on as it began, even if a later release has changed its recipe.
        config = read_config(begun) if last_checkpoint(folder) else copy.deepcopy(self.recipe)
        # What is given anew goes first: mmengine cannot merge a skeleton's numbered keys.
        config.model.pop("estimator", None)
        context = self.recipe.train_dataloader.dataset.get("context", 1.0)
        if not (folder / "crops.npz").exists():
            size = self._pool_size(source, context)
            pool = clips.some(instances, size) if clips else instances.evenly(size)
            _store(folder / "crops.npz", source, pool, context)
        options = self._options(config, source, checkpoint, folder / "crops.npz")
        if labelled:
            if not (folder / "labelled.npz").exists():
                _store(folder / "labelled.npz", source, labelled, context)
            dataset = self._dataset(source, folder / "labelled.npz")
            (config.model.losses.get("labelled") or {}).pop("dataset", None)  # as the estimator
            options["model.losses.labelled"] = dict(type="LabelledLoss", dataset=dataset)
            options["default_hooks.guard.has_labels"] = True
            if "source_share" in config.default_hooks.get("mean_teacher", {}):
                options["default_hooks.mean_teacher.source_share"] = _SOURCE_SHARE_WITH_LABELS
        if clips:
            clips.write(folder / "rig.json")
            options |= with_rig(config, folder.absolute() / "rig.json")
        if not last_checkpoint(folder):
            options |= self.length.options
            if minutes := self.length.minutes:  # a part of it, however slowly the footage decodes
                spent = (time.perf_counter() - start) / 60
                options["train_cfg.minutes"] = max(minutes - spent, minutes / 2)
                # The guard cannot see all that true labels teach.
                if not labelled and "patience" not in config.default_hooks.get("guard", {}):
                    options["default_hooks.guard.patience"] = _PATIENCE

        last, state = train_to_end(config, folder, options, "Adapting")
        hooks, guard = hook_states(state), read_json(folder / "guard.json")
        # With no choice to record, BatchNorm that is not frozen takes the target's statistics.
        trains = (
            config.default_hooks.get("mean_teacher", {}).get("batch_norm", "frozen") != "frozen"
        )
        statistics = "target" if trains else hooks.get("statistics", {}).get("statistics", "source")
        return last, dict(
            mirror=hooks.get("labels", {}).get("mirror", True),
            seed=self.seed,
            steps=state["meta"]["iter"],
            labelled=len(labelled or ()),
            adapted=guard["chosen"] is not None,
            verdict=guard["verdict"],
            statistics=statistics if guard["chosen"] is not None else "source",
            notes=list((hooks.get("labels", {}).get("selection") or {}).get("notes", ())),
            rounds=hooks.get("labels", {}).get("rounds", []),
            guard={key: guard.get(key) for key in ("chosen", "gain", "source", "checks")},
        )

    def _pool_size(self, source: Predictor, context: float) -> int:
        """The most crops that the run could make use of."""
        if self.length.minutes:
            blank = dict(img=np.zeros((8, 8, 3), np.uint8), bbox=np.array([[0.0, 0, 8, 8]]))
            crop = source.cropper()(blank)
            batch = type(crop)(*(part.expand(_BATCH, *part.shape) for part in crop))
            seconds = seconds_of(lambda: source.predict(batch), 3, 1.0) / _BATCH
            useful = 60 * self.length.minutes / (_PASSES * seconds)
        else:
            useful = (self.length.iters or 0) * self.recipe.train_dataloader.batch_size / _DRAWS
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

    def _options(
        self, config: Config, source: Predictor, checkpoint: str | Path, crops: Path
    ) -> dict[str, Any]:
        local = Path(checkpoint).expanduser()
        imports = ["mmpose_sfda", *custom_imports(config), *source.source.imports]
        on_cpu = get_device() == "cpu"
        return {
            "model.estimator": source.source.estimator,
            "model.source_checkpoint": str(local.absolute() if local.exists() else checkpoint),
            "dataset_type": source.source.dataset_type,
            "custom_imports.imports": list(dict.fromkeys(imports)),
            "estimator_imports": source.source.imports,
            "train_dataloader.dataset": dict(self._dataset(source, crops), _delete_=True),
            "train_dataloader.num_workers": 0 if on_cpu else 2,
            "train_dataloader.pin_memory": not on_cpu,
            "default_hooks.guard.type": "GuardHook",
            "default_hooks.checkpoint.count": _CHECKPOINTS,
            "default_hooks.checkpoint.max_keep_ckpts": 1,
            "randomness.seed": self.seed,
        }
