"""Runs a network on the fastest engine that gives the same results."""

import contextlib
import math
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor, nn

from mmpose_sfda.engine.compiled import Compiled, Engine, Outputs, to_openvino
from mmpose_sfda.engine.precision import Precision, has_bf16
from mmpose_sfda.engine.quantising import quantised
from mmpose_sfda.errors import check_choice

# How far two outputs for the same images differ in what the user gets: 0 if not, 1 if wholly,
# and NaN if the images show nothing to judge by.
type Disagreement = Callable[[Outputs, Outputs], float]

TOLERATED = 0.08  # the disagreement with fp32, on average
_SAME = 1e-3  # the relative error between two engines in fp32
_WORTHWHILE = 1.2  # times fp32's speed, below which a lower precision is not used
_AUDIT_EVERY, _AUDIT_WEIGHT = 64, 1 / 8  # images; and one image's share of the running average
# Setting up takes about as long as this many operations on each thread, and this many passes more.
_SET_UP_FLOPS, _SET_UP_PASSES = 3.5e11, 40
_CHECK_FLOPS, _FEWEST_CHECKED, _MOST_CHECKED = 8e9, 2, 8
_MOST_SHAPES = 8
_SETTING = "MMPOSE_SFDA_ENGINE"


def engine_setting() -> str:
    """The engines that the user allows: `auto` for all, `fp32`, or `torch`."""
    setting = os.environ.get(_SETTING, "").strip().lower() or "auto"
    check_choice(_SETTING, setting, ("auto", "fp32", "torch"))
    return setting


def relative_error(exact: Outputs, other: Outputs) -> float:
    """The length of the difference over the length of `exact`, for the worst output."""
    errors = [(a - b).norm() / a.norm().clamp(min=1e-12) for a, b in zip(exact, other, strict=True)]
    return float(torch.stack(errors).nan_to_num(torch.inf).max())


def _evenly(images: Tensor, count: int) -> Tensor:
    return images[torch.linspace(0, len(images) - 1, count).long()]


@dataclass
class _Trial:
    """An engine, with how it did on the user's images."""

    name: str
    run: Engine
    seconds: float = 0.0
    disagreement: float = math.nan  # a running average

    def note(self, disagreement: float, images: int) -> None:
        """Add what so many more images showed."""
        if math.isnan(self.disagreement):
            self.disagreement = disagreement
        elif not math.isnan(disagreement):
            weight = 1 - (1 - _AUDIT_WEIGHT) ** images
            self.disagreement += weight * (disagreement - self.disagreement)


def _tried(name: str, run: Engine, images: Tensor) -> tuple[_Trial, Outputs]:
    """The first pass warms up. The processor's time is taken, which other programs disturb less."""
    seconds = []
    for _ in range(2):
        start = time.process_time()
        outputs = run(images)
        seconds.append(time.process_time() - start)
    return _Trial(name, run, min(seconds)), outputs


@dataclass
class _Choice:
    """The engines for images of one shape."""

    exact: _Trial
    rounding: list[_Trial] = field(default_factory=list)  # of lower precision, the fastest first
    unaudited: int = 0

    def engine_for(self, images: Tensor, disagreement: Disagreement) -> _Trial:
        """The fastest that has lately agreed with fp32, which takes a few of the images too."""
        count = min(len(images), torch.get_num_threads())  # so that no thread is idle
        if self.rounding and self.unaudited >= _AUDIT_EVERY * count:
            self.unaudited, audited = 0, _evenly(images, count)
            exact = self.exact.run(audited)
            for trial in self.rounding:
                trial.note(disagreement(exact, trial.run(audited)), count)
        self.unaudited += len(images)
        return next((t for t in self.rounding if t.disagreement <= TOLERATED), self.exact)


class Fastest:
    """A network for inference, which moves to a faster engine once the job repays the set-up.

    It begins in torch, in fp32. On a long job it tries OpenVINO, int8 and bf16 on the images at
    hand. A lower precision is used only for as long as it agrees with fp32. A GPU keeps torch.

    Args:
        network: Takes (B, 3, H, W) images, and gives a tuple of tensors.
        precision: `"auto"`, or `"fp32"` for nothing lower, or `"bf16"` for torch in that.

    Example:
        >>> run = Fastest(network, disagreement=relative_error)
        >>> run.expect(10_000)
        >>> outputs = [run(images) for images in batches]
        >>> run.used
        Counter({'OpenVINO int8': 10000})
    """

    def __init__(
        self, network: nn.Module, disagreement: Disagreement, precision: str = "auto"
    ) -> None:
        setting = engine_setting()
        self._network, self._compare = network, disagreement
        self._precision = Precision(precision if setting == "auto" else "fp32")
        self._stays_in_torch = setting == "torch" or precision == "bf16"
        self.used: Counter[str] = Counter()  # how many images each engine has taken
        self._expected, self._flops_per_value = 0, 0.0
        self._sample: Callable[[int], Tensor] | None = None
        self._seen: Counter[tuple] = Counter()  # these three are by the images' shape and type
        self._kept: dict[tuple, Tensor] = {}
        self._choices: dict[tuple, _Choice] = {}

    def expect(self, count: int, sample: Callable[[int], Tensor] | None = None) -> None:
        """Say that about `count` more images will come. Otherwise it goes by those that have.

        Args:
            sample: Gives up to so many images from all over the job. They calibrate better than
                the first that come.
        """
        self._expected, self._sample = self._seen.total() + count, sample

    @torch.inference_mode()
    def __call__(self, images: Tensor) -> Outputs:
        """The network's outputs, in fp32."""
        if images.device.type != "cpu" or self._stays_in_torch:
            self.used["torch"] += len(images)
            return self._in_torch(self._precision, images)
        kind = images.shape[1:], images.dtype
        self._seen[kind] += len(images)
        if kind not in self._choices and self._pays_off(kind, images):
            self._collect(kind, images)
        choice = self._choices.get(kind) or _Choice(_Trial("torch fp32", self._network))
        engine = choice.engine_for(images, self._disagreement)
        self.used[engine.name] += len(images)
        return engine.run(images)

    def _in_torch(self, precision: Precision, images: Tensor) -> Outputs:
        with precision.on(images.device):
            return tuple(each.float() for each in self._network(images))

    def _disagreement(self, exact: Outputs, other: Outputs) -> float:
        finite = all(each.isfinite().all() for each in (*exact, *other))
        return min(self._compare(exact, other), 1.0) if finite else 1.0

    def _flops(self, images: Tensor) -> float:
        """For one of them. Counted, not timed, so that the same job takes the same path."""
        if not self._flops_per_value:
            # On import it warns wherever CUDA has no triton, and a GPU never comes here.
            from torch.utils.flop_counter import FlopCounterMode

            with FlopCounterMode(display=False) as counter, torch.inference_mode(False):
                self._network(images[:1].clone())
            self._flops_per_value = max(counter.get_total_flops(), 1) / images[0].numel()
        return self._flops_per_value * images[0].numel()

    def _pays_off(self, kind: tuple, images: Tensor) -> bool:
        """Whether the images of this kind that have come, or those to come, repay the set-up."""
        seen, total = self._seen[kind], self._seen.total()
        count = max(seen - len(images), (self._expected - total) * (seen - 1) / total)
        if count <= _SET_UP_PASSES or len({*self._choices, *self._kept, kind}) > _MOST_SHAPES:
            return False
        saved = (count - _SET_UP_PASSES) * self._flops(images)
        return saved >= _SET_UP_FLOPS * torch.get_num_threads()

    def _collect(self, kind: tuple, images: Tensor) -> None:
        """Keep `images` until there are enough to calibrate on, and others to check with."""
        checked = round(_CHECK_FLOPS / self._flops(images))
        wanted = 3 * min(max(checked, _FEWEST_CHECKED), _MOST_CHECKED)
        sample = self._sample(wanted) if self._sample else images[:0]
        if len(sample) < wanted:
            sample = torch.cat([self._kept.pop(kind, images[:0]), sample, images])
        self._sample = None
        if len(sample) < wanted:
            self._kept[kind] = sample
            return
        sample = _evenly(sample, wanted)
        held_out = torch.arange(len(sample)) % 3 == 2
        self._choices[kind] = self._choose(sample[~held_out], sample[held_out], len(images))

    def _engines(self, calibration: Tensor, batch: int) -> Iterator[tuple[str, Engine]]:
        """Those to try beside torch in fp32."""
        may_round = self._precision.name == "auto"
        if may_round and has_bf16(calibration.device):
            yield "torch bf16", partial(self._in_torch, Precision("bf16"))
        # OpenVINO may be absent, or lack one of a model's layers. What torch gives stands.
        with contextlib.suppress(Exception):
            model = to_openvino(self._network, calibration)
            yield "OpenVINO fp32", Compiled(model, batch)
            if may_round:
                yield "OpenVINO int8", Compiled(quantised(model, calibration), batch)

    def _choose(self, calibration: Tensor, images: Tensor, batch: int) -> _Choice:
        best, reference = _tried("torch fp32", self._network, images)
        rounding = []
        for name, run in self._engines(calibration, batch):
            with contextlib.suppress(RuntimeError):  # a trace that holds for its example alone
                trial, outputs = _tried(name, run, images)
                if not name.endswith("fp32"):
                    trial.disagreement = self._disagreement(reference, outputs)
                    rounding.append(trial)
                elif relative_error(reference, outputs) > _SAME:
                    break  # int8 would be made of the same wrong trace
                elif trial.seconds < best.seconds:
                    best = trial
        faster = [each for each in rounding if each.seconds * _WORTHWHILE < best.seconds]
        return _Choice(best, sorted(faster, key=lambda each: each.seconds))
