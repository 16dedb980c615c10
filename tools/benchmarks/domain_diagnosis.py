"""Looks inside Domain Adaptive VoxelPose on rendered scenes: the gap, the discriminators, the mask.

It tests a source model under each kind of shift, and then watches one run of the full method.
"""

import argparse
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor
from torch.nn import functional as F

from mmpose_sfda.apis.running import quiet_runner
from mmpose_sfda.apis.scripts import as_command, parse_settings
from mmpose_sfda.papers.voxelpose_da.discriminator import (
    DropoutDomainDiscriminator,
    domain_cross_entropy,
)
from mmpose_sfda.papers.voxelpose_da.domain_loss import Domain
from mmpose_sfda.papers.voxelpose_da.transpar import cutoff, transferability
from mmpose_sfda.papers.voxelpose_da.voxelpose import VoxelPose
from mmpose_sfda.visualization.tables import markdown_table

from domain_variants import DEMO, SHIFTS, shifted, source_run

_EVERY, _PROBE_BATCHES, _PROBE_STEPS = 10, 8, 300  # steps between the costlier measurements


def _flat(tensors: Any) -> Tensor:
    return torch.cat([each.flatten() for each in tensors])


def _held(scores: list[Tensor], ratio: float) -> Tensor:
    return _flat(scores) <= cutoff(scores, ratio)


class Watch(Hook):
    """Collects `figures` of the discriminators and of TransPar's mask during a run."""

    def before_train(self, runner: Runner) -> None:
        self.runner, self.model = runner, runner.model
        self.figures: dict[tuple[str, str], list[float]] = defaultdict(list)
        self.masks: dict[str, list[Tensor]] = defaultdict(list)
        self.weights = {
            name: [each for each in part.parameters() if each.dim() > 1]
            for name, part in self.model.named_children()
            if name in ("backbone", "head", "proposal_net", "pose_net")
        }
        self.model.domain_loss.register_forward_hook(self._see_discriminators)
        runner.optim_wrapper.optimizer.register_step_pre_hook(self._see_mask)

    def _see_discriminators(self, ensemble: Any, domains: Any, losses: dict[str, Tensor]) -> None:
        third = ("first", "second", "last")[3 * self.runner.iter // self.runner.max_iters]
        self.figures["Right, %", third].append(100 * float(losses["acc_domain"]))
        self._pull = None
        if self.runner.iter % _EVERY != _EVERY - 1:
            return
        features = [each.features.detach().requires_grad_() for each in domains]
        ones = torch.ones(len(ensemble.members))
        errors = domain_cross_entropy(*(ensemble.logits(each, ones) for each in features))
        pulls = [_flat(torch.autograd.grad(each, features, retain_graph=True)) for each in errors]
        unit = F.normalize(torch.stack(pulls), dim=1)
        cosine = F.pdist(unit).square().mean().mul(-0.5).add(1)
        self.figures["Cosine between two members' pulls", third].append(float(cosine))
        backbone = self.weights["backbone"]
        self._pull = third, torch.autograd.grad(losses["loss_domain"], backbone, retain_graph=True)

    @torch.no_grad()
    def _see_mask(self, *_: Any) -> None:
        ratio = self.runner.optim_wrapper.ratio
        for name, weights in self.weights.items():
            gradients: Any = [each.grad for each in weights]
            held, squares = _held(transferability(weights, gradients), ratio), _flat(gradients) ** 2
            found = {"Of the squared gradient, %": squares[held].sum() / squares.sum()}
            others = {"Among the smallest weights, %": _held([w.abs() for w in weights], ratio)}
            if self.masks[name]:
                others["Held a step earlier too, %"] = self.masks[name][-1]
            if name == "backbone" and self._pull:
                third, pull = self._pull[0], list(self._pull[1])
                pose = _flat(gradients) - _flat(pull)
                label = "Their gradient over the pose losses', in the backbone"
                self.figures[label, third].append(float(_flat(pull).norm() / pose.norm()))
                others["Held by the domain loss's score too, %"] = _held(
                    transferability(weights, pull), ratio
                )
            found |= {label: other[held].float().mean() for label, other in others.items()}
            for label, share in found.items():
                if share.isfinite():  # a step that matched nobody gives the cubes no gradient
                    self.figures[label, name].append(100 * float(share))
            self.masks[name].append(held)

    def after_train(self, runner: Runner) -> None:
        for name, masks in self.masks.items():
            often = sum(mask.float() for mask in masks) >= 0.9 * len(masks)
            label = "Share of all weights that is held in nine steps of ten, %"
            self.figures[label, name].append(100 * float(torch.as_tensor(often).float().mean()))

    def table(self, title: str, columns: list[str]) -> str:
        """The mean of each figure that has those columns."""
        labels = dict.fromkeys(label for label, column in self.figures if column in columns)
        rows = [
            [label, *(f"{statistics.fmean(v):.2f}" if v else "" for v in values)]
            for label in labels
            for values in [[self.figures.get((label, column)) for column in columns]]
        ]
        return markdown_table([title, *columns], rows)


def separability(runner: Runner) -> float:
    """How often, in %, a new discriminator names the domain of a position in unseen frames."""
    model, loader, seen = runner.model.eval(), runner.train_dataloader, []
    with torch.no_grad():
        for _, batch in zip(range(2 * _PROBE_BATCHES), loader):
            batch = model.data_preprocessor(batch)
            seen.append([d.features for d in model._see(model, [batch["source"], batch["target"]])])
    width = seen[0][0].shape[1]
    probe = DropoutDomainDiscriminator(width, 1, hidden_channels=64, weight=1).to(seen[0][0].device)
    optimizer = torch.optim.Adam(probe.parameters(), 3e-3)
    for step in range(_PROBE_STEPS):
        optimizer.zero_grad()
        probe(*map(Domain, seen[step % _PROBE_BATCHES]))["loss_domain"].backward()
        optimizer.step()
    tests = [probe(*map(Domain, pair))["acc_domain"] for pair in seen[_PROBE_BATCHES:]]
    return 100 * float(torch.stack(tests).mean())


def pcp(runner: Runner, true_heatmaps: bool = False) -> str:
    """PCP3D on the runner's test set. With `true_heatmaps`, the 2D network is left out."""
    model: Any = runner.model
    if true_heatmaps:
        model.people = lambda frames: model.find_people(
            *VoxelPose._drawn(model, frames, model.labels(frames))
        )
    found = runner.test()
    vars(model).pop("people", None)
    return f"{found['PCP3D']:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, help="a source model, or else one is trained")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/variants/rendered"))
    parser.add_argument("--source-steps", type=int, default=2000)
    parser.add_argument("--steps", type=int, default=600, help="of the run that is watched")
    parser.add_argument("--frames", type=int, default=200, help="of each test")
    parser.add_argument("--shift", choices=SHIFTS, default="both", help="of that run's target")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cfg-options", nargs="+", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    source = args.source or source_run(args.out, args.source_steps).train()

    @contextmanager
    def runner_for(shift: str) -> Iterator[Runner]:
        options = shifted(shift) | shifted(shift, "train_dataloader.dataset.target")
        options |= {"load_from": str(source), "randomness.seed": args.seed}
        options |= {"train_cfg.max_iters": args.steps, "train_cfg.val_begin": 10**6}
        options |= {"test_dataloader.dataset.length": args.frames}
        with (
            tempfile.TemporaryDirectory() as folder,
            quiet_runner(
                DEMO, Path(folder), options | parse_settings(args.cfg_options), ""
            ) as made,
        ):
            yield made

    with as_command():
        rows = []
        for shift in ("none", "look", "rig", "both"):
            with runner_for(shift) as runner:
                rows.append(
                    [shift, pcp(runner), "" if shift in ("look", "both") else pcp(runner, True)]
                )
        print(markdown_table(["The source model's PCP3D", "Images", "True heatmaps"], rows))
        with runner_for(args.shift) as runner:
            runner.load_or_resume()
            before = separability(runner)
        with runner_for(args.shift) as runner:
            runner.register_hook(watch := Watch())
            runner.train()
            adapted, after = pcp(runner), separability(runner)
    print(f"\nThe full method reaches {adapted}. A new discriminator is right on {before:.1f}% of")
    print(f"the source model's features, and on {after:.1f}% of the adapted model's.\n")
    print(watch.table("The discriminators, by third of the run", ["first", "second", "last"]))
    print(f"\n{watch.table('The weights that TransPar holds back', list(watch.weights))}")


if __name__ == "__main__":
    main()
