"""Sets the guard's verdicts and estimates against the true gains of short runs."""

import argparse
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch

from mmpose_sfda.adaptation.health import Health, estimated_gain, objection
from mmpose_sfda.adaptation.labelling import Labelling, Labels
from mmpose_sfda.adaptation.pool import Pool
from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.apis import export
from mmpose_sfda.apis.boxes import BoxOptions, find_instances
from mmpose_sfda.apis.recipes import Recipe
from mmpose_sfda.apis.running import Length
from mmpose_sfda.apis.scripts import as_command
from mmpose_sfda.apis.training import Training
from mmpose_sfda.geometry.views import Keypoints
from mmpose_sfda.io.footage import find_footage
from mmpose_sfda.visualization.tables import markdown_table

from real_video import Target, pck
from shifts import target_folder

_CROPS, _GOOD, _HARMFUL = 400, 2.0, -0.5
_RATE, _SHARE = "optim_wrapper.optimizer.lr", "default_hooks.mean_teacher.source_share"
# The default recipe, as these short runs take it.
_SHORT = {
    "model.losses.consensus.rounds": 1,
    "model.losses.consensus.corrections": False,
    "train_dataloader.batch_size": 16,
    _SHARE: (0, 0.9),
}
# Each kind of run: its recipe, its steps, and what is changed.
RUNS: dict[str, tuple[str, int, dict[str, Any]]] = {
    "default": ("default", 60, _SHORT),
    "slow": ("default", 30, _SHORT | {_RATE: 5e-5}),
    "fast": ("default", 40, _SHORT | {_RATE: 1.5e-3, _SHARE: 0}),
    "votes": ("votes", 60, {}),
    "mean_teacher": ("mean-teacher", 20, {}),
    "maps": ("maps", 15, {"default_hooks.mean_teacher.batch_norm": "frozen"}),
}


class Outcome(NamedTuple):
    """Of one run, in points of PCK."""

    gain: float
    estimate: float
    passes: bool


@contextlib.contextmanager
def _labels_kept(folder: Path) -> Iterator[None]:
    """The second opinion takes longest, so the runs on one target share its labels."""
    label = Labelling.__call__

    def looked_up(labelling: Labelling, pool: Pool) -> Labels:
        if not labelling.refiners:
            return label(labelling, pool)
        if not (path := folder / "labels.pth").exists():
            labels = label(labelling, pool)
            torch.save((list(labels.keypoints), labels.turned), path)
        keypoints, turned = torch.load(path)
        return Labels(Keypoints(*keypoints), turned)

    with mock.patch.object(Labelling, "__call__", looked_up):
        yield


def outcome(data: Path, out: Path, name: str, kind: str) -> Outcome:
    """One run, whose model is scored whatever the guard says."""
    source = data / "source_model/config.py", data / "source_model_2/model.pth"
    target, run = Target(target_folder(name, data, out / "data")), out / name / kind
    recipe, steps, options = RUNS[kind]
    once = {"default_hooks.guard.checks": 1, "default_hooks.guard.type": "GuardHook"}
    training = Training(Recipe(recipe, options | once).read(), Length(None, steps), seed=0)
    clips = target.clips(scored=False)
    boxes = BoxOptions(target.folder / "boxes.json" if clips else None)
    footage = find_footage([*clips] or [target.folder / "unlabelled.json"])
    instances, _ = find_instances(footage, boxes, human=True)
    run.mkdir(parents=True, exist_ok=True)
    with (
        _labels_kept(run.parent),
        mock.patch.object(Training, "_pool_size", lambda *_: _CROPS),
        mock.patch("mmpose_sfda.apis.training._CHECKPOINTS", 1),
        mock.patch("mmpose_sfda.adaptation.guard.objection", lambda *_: None),
    ):
        last, summary = training.run(Predictor(*source), source[1], instances, None, None, run)
    if not (model := run / "model").exists():
        export(run / "run_config.py", last, model)
    before = pck(*source, target, run.parent / "source.json")
    after = pck(model / "config.py", model / "adapted.pth", target, run / "pck.json")
    guard = summary["guard"]
    start, end = Health.of(guard["source"]), Health.of(guard["checks"][-1])
    return Outcome(after - before, estimated_gain(end, start), not objection(end, start))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="as for real_video.py")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/guard"))
    parser.add_argument(
        "--targets", nargs="+", default=["lsp", "mesh", "buffy", "false_colours", "low_light"]
    )
    parser.add_argument("--runs", nargs="+", default=list(RUNS), choices=RUNS)
    with as_command():
        args = parser.parse_args()
        found = [[outcome(args.data, args.out, t, k) for k in args.runs] for t in args.targets]
    cells = [
        [name, *(f"{g:+.1f} ({e:+.1f}{'' if passes else ', refused'})" for g, e, passes in row)]
        for name, row in zip(args.targets, found)
    ]
    print(markdown_table(["Gain (estimate)", *args.runs], cells))
    gain, estimate, passes = np.array(found).reshape(-1, 3).T
    for name, chosen in {"gained": gain > _GOOD, "lost": gain < _HARMFUL}.items():
        print(f"Of {chosen.sum()} runs that {name}, the guard passes {passes[chosen].sum():.0f}.")
    errors = abs(estimate - gain)
    print(f"The estimate's mean error is {errors.mean():.1f}, and its worst {errors.max():.1f}.")


if __name__ == "__main__":
    main()
