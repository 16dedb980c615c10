"""The training stage of `adapt`, for a model that finds the bodies in whole frames."""

import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config
from mmengine.device import get_device

from mmpose_sfda.adaptation.bottom_up.checking import Check
from mmpose_sfda.adaptation.bottom_up.frames import AGREED, VOTED, Frames
from mmpose_sfda.adaptation.bottom_up.predictor import BottomUpPredictor
from mmpose_sfda.adaptation.bottom_up.votes import PASSES, Viewer
from mmpose_sfda.adaptation.guard import FORMAT_VERSION
from mmpose_sfda.adaptation.health import is_blind
from mmpose_sfda.apis.bottom_up_comparing import compare_checks, pck
from mmpose_sfda.apis.bottom_up_labelling import FEWEST_FRAMES, store_frames
from mmpose_sfda.apis.exports import plain_meta, without_pretrained
from mmpose_sfda.apis.recipes import Recipe
from mmpose_sfda.apis.running import Length, shipped_config, train_to_end
from mmpose_sfda.engine.budget import seconds_of
from mmpose_sfda.engine.run_config import write_config
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import read_json, write_json
from mmpose_sfda.io.footage import Footage
from mmpose_sfda.io.images import read_image
from mmpose_sfda.io.instances import Instances, frame_rows
from mmpose_sfda.io.source_config import SourceConfig, read_config
from mmpose_sfda.io.weights import last_checkpoint, save_checkpoint
from mmpose_sfda.visualization.report import Pictures

_LABELLING_SHARE, _DRAWS, _MOST_FRAMES, _GPU_BATCH = 0.4, 4, 1000, 8
_SHARES = (1.0, 0.5)  # of the way from the source's weights to the student's: the guard's choices
_UNTRAINABLE = ("EDPoseHead", "AssociativeEmbeddingHead")  # MMPose has no working loss for these
_INDEX = "frames.npz"


def _export(folder: Path, source: SourceConfig, weights: dict[str, Any]) -> BottomUpPredictor:
    """Write a plain MMPose model."""
    layout = dict(metainfo=source.metainfo, pipeline=source.pipeline)
    dataset = dict(type=source.dataset_type, data_mode="bottomup", test_mode=True, **layout)
    config = dict(
        default_scope="mmpose",
        dataset_type=source.dataset_type,
        data_mode="bottomup",
        model=without_pretrained(source.estimator),
        test_dataloader=dict(dataset=dataset),
        visualizer=dict(type="PoseLocalVisualizer", name="visualizer"),
        **(dict(custom_imports=dict(imports=source.imports)) if source.imports else {}),
    )
    write_config(Config(config), folder / "config.py")
    meta = dict(dataset_meta=plain_meta(source.metainfo))
    save_checkpoint(dict(meta=meta, state_dict=weights), folder / "adapted.pth")
    return BottomUpPredictor(folder / "config.py", folder / "adapted.pth")


class BottomUpTraining:
    """Self-training on whole frames: views vote on labels, the model learns, and a guard judges."""

    def __init__(
        self, source: BottomUpPredictor, recipe: Recipe, length: Length, seed: int, min_score: float
    ) -> None:
        if recipe.name != "default":
            raise InputError("A bottom-up model has one recipe. Leave out --recipe.")
        parts = source.source
        sizes = [step["input_size"] for step in parts.pipeline if "input_size" in step]
        if not sizes or str(parts.estimator["head"]["type"]).endswith(_UNTRAINABLE):
            raise InputError(
                "MMPose cannot train this model, or its test pipeline has no `input_size`. Use "
                "`predict`, or adapt RTMO, YOLOX-Pose or DEKR."
            )
        self.source, self.length, self.seed, self.min_score = source, length, seed, min_score
        self._size, self._checks = tuple(sizes[0]), dict[str, Check]()
        self._config = read_config(shipped_config("_base_/recipes/bottom_up.py"))
        self._config.merge_from_dict(self._options())
        self._config.merge_from_dict(dict(recipe.options))

    def _options(self) -> dict[str, Any]:
        parts, local = self.source.source, Path(self.source.checkpoint).expanduser()
        model = without_pretrained(parts.estimator)
        model.get("data_preprocessor", {}).pop("batch_augments", None)
        weights = str(local.absolute() if local.exists() else self.source.checkpoint)
        codec = model["head"].get("decoder") or dict(type="YOLOXPoseAnnotationProcessor")
        size = codec.get("input_size", self._size)
        on_gpu = dict(batch_size=_GPU_BATCH, num_workers=2) if get_device() != "cpu" else {}
        return dict(
            model=model | dict(type="BottomUpStudent", source_checkpoint=weights),
            train_dataloader=dict(
                on_gpu, dataset=dict(metainfo=parts.metainfo, size=size, codec=codec)
            ),
            custom_imports=dict(imports=["mmpose_sfda", *parts.imports]),
            randomness=dict(seed=self.seed),
        )

    def _viewer(self, model: BottomUpPredictor) -> Viewer:
        return Viewer(model, list(model.metainfo["flip_indices"]), self._size)

    def _sample(self, footage: Footage) -> Instances:
        """As many frames as the run can label and make use of, spread over the footage."""
        if minutes := self.length.minutes:
            blank = np.zeros((*self._size[::-1], 3), np.uint8)
            one_pass = seconds_of(partial(self.source, blank), 3, 1.0)
            count = _LABELLING_SHARE * 60 * minutes / (PASSES * one_pass)
        else:
            count = (self.length.iters or 0) * self._config.train_dataloader.batch_size / _DRAWS
        rows = np.concatenate([frame_rows(n, clip.numbers) for n, clip in enumerate(footage.clips)])
        return Instances(footage, rows).evenly(int(np.clip(count, FEWEST_FRAMES, _MOST_FRAMES)))

    def _check(self, model: BottomUpPredictor, folder: Path) -> Check:
        frames = Frames.read(index := folder / _INDEX)
        pairs = ((read_image(Frames.picture(index, n)), frames.bodies(n)) for n in frames.checked)
        return Check.of(self._viewer(model), pairs, self.min_score)

    def _train(self, folder: Path, spent: float) -> dict[str, Any]:
        """The last checkpoint's contents."""
        options: dict[str, Any] = {"train_dataloader.dataset.path": str(folder.absolute() / _INDEX)}
        if last_checkpoint(folder):
            return train_to_end(folder / "run_config.py", folder, options, "Adapting")[1]
        options |= self.length.options
        if minutes := self.length.minutes:
            options["train_cfg.minutes"] = max(minutes - spent / 60, minutes / 3)
        return train_to_end(self._config, folder, options, "Adapting")[1]

    def _guarded(self, folder: Path, has_labels: bool, spent: float) -> dict[str, Any]:
        """Train, and leave the best of the choices in `folder`, or else the source model."""
        start, source = self._checks["before"], self.source.weights
        checks: list[dict[str, Any]] = []
        best, chosen, steps, student = source, None, 0, {}
        if is_blind(start.health) and not has_labels:
            checks.append(dict(step=0, objection="the source model finds no steady pose here"))
        else:
            state = self._train(folder, spent)
            steps, student = state["meta"]["iter"], state["state_dict"]
        for share in _SHARES if student else ():
            weights = {
                name: own.lerp(student[name], share) if own.is_floating_point() else own
                for name, own in source.items()
            }
            with tempfile.TemporaryDirectory(prefix=".export", dir=folder) as scratch:
                check = self._check(_export(Path(scratch), self.source.source, weights), folder)
            objection = start.objection_to(check, has_labels)
            if chosen and check.health.merit <= self._checks["after"].health.merit:
                objection = objection or "an earlier model was better"
            name = f"{steps}, with {share:.0%} of its change"
            if not objection:
                best, chosen, self._checks["after"] = weights, name, check
            checks.append(dict(step=name, **check.health._asdict(), objection=objection))
        _export(folder, self.source.source, best)
        verdict = f"The result is the model of step {chosen}."
        if not chosen:
            why = checks[0]["objection"]
            verdict = f"Adaptation did not help: {why}. The result is the source model, unchanged."
        record = dict(steps=steps, chosen=chosen, source=start.health._asdict(), checks=checks)
        return dict(version=FORMAT_VERSION, verdict=verdict, **record)

    def run(
        self, footage: Footage, labelled: Instances | None, folder: Path
    ) -> tuple[BottomUpPredictor, dict[str, Any]]:
        """Adapt in `folder`, or go on there. Returns the result, and a summary."""
        start, verdict = time.perf_counter(), folder / "guard.json"
        if not last_checkpoint(folder) and not verdict.exists():
            sample, viewer = self._sample(footage), self._viewer(self.source)
            store_frames(folder / _INDEX, viewer, sample, labelled, self.min_score)
        stored = time.perf_counter()
        self._checks["before"] = self._check(self.source, folder)
        spent = stored - start + (1 + len(_SHARES)) * (time.perf_counter() - stored)
        if not verdict.exists():
            write_json(verdict, self._guarded(folder, bool(labelled), spent))
        guard, frames = read_json(verdict), Frames.read(folder / _INDEX)
        learnt = (voted := frames.roles[frames.owners] == VOTED) & frames.sure
        taught = (frames.poses[learnt, :, 2] >= AGREED).mean(axis=0).tolist()
        return BottomUpPredictor(folder / "config.py", folder / "adapted.pth"), dict(
            seed=self.seed,
            steps=guard["steps"],
            labelled=len(labelled or ()),
            adapted=guard["chosen"] is not None,
            verdict=guard["verdict"],
            statistics="source",
            notes=[],
            rounds=[dict(step=0, taught=taught, pool=int(voted.sum()), selected=int(learnt.sum()))],
            guard={key: guard.get(key) for key in ("chosen", "gain", "source", "checks")},
        )

    def compare(
        self, adapted: BottomUpPredictor, footage: Footage, folder: Path, val: Instances | None
    ) -> tuple[dict[str, Any], Pictures]:
        """The report's figures and pictures, after `run`."""
        if "after" not in self._checks:
            self._checks["after"] = self._check(adapted, folder)
        figures, pictures = compare_checks(self._checks, folder / _INDEX, footage, adapted.metainfo)
        models = dict(before=self.source, after=adapted)
        scored = (
            {when: pck(each, val, self.min_score) for when, each in models.items()} if val else None
        )
        return figures | dict(val=scored), pictures
