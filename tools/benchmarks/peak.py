"""How near a MAPS step in fp32 is to what the processor can do, and where the rest of it goes."""

import argparse
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from mmpose_sfda.visualization.tables import markdown_table

from speed import maps_runner

_SHOWN = 6


class Profile(TorchDispatchMode):
    """The processor's seconds in each operator, and the arithmetic that it has to do."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds: dict[str, float] = defaultdict(float)
        self.flops: dict[str, float] = defaultdict(float)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        start, kind = time.process_time(), func.overloadpacket
        result = func(*args, **kwargs or {})
        self.seconds[kind.__name__] += time.process_time() - start
        if kind in flop_registry:
            self.flops[kind.__name__] += flop_registry[kind](*args, **kwargs or {}, out_val=result)
        return result


class SecondStep(Hook):
    """Profiles from the end of the first step to the end of the second."""

    priority = "LOWEST"

    def after_train_iter(self, runner: Runner, **_: Any) -> None:
        if runner.iter == 0:
            self.profile, self.seconds = Profile().__enter__(), -time.process_time()
        else:
            self.seconds += time.process_time()
            self.profile.__exit__(None, None, None)


def peak(side: int = 1024) -> float:
    """The most operations in a second of the processor's time, in a product or a convolution."""
    matrix, best = torch.randn(side, side), 0.0
    images, kernels = (
        torch.randn(count, 256, size, size).contiguous(memory_format=torch.channels_last)
        for count, size in ((16, 34), (256, 3))
    )
    for _ in range(5):
        for work in (lambda: matrix @ matrix, lambda: torch.conv2d(images, kernels)):
            with Profile() as profile:
                work()
            best = max(best, sum(profile.flops.values()) / sum(profile.seconds.values()))
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds lsp/")
    parser.add_argument("--batch-size", type=int, default=32)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        runner = maps_runner(args.data, folder, "fp32", args.batch_size, steps=2)
        runner.register_hook(step := SecondStep())
        runner.train()
    seconds, flops, limit = step.profile.seconds, step.profile.flops, peak()
    names = sorted(seconds, key=seconds.__getitem__, reverse=True)[:_SHOWN]
    parts = [(name, seconds[name], flops[name]) for name in names]
    parts += [("all else", step.seconds - sum(seconds[name] for name in names), 0)]
    parts += [("the step", step.seconds, sum(flops.values()))]
    rows = [
        [name, f"{own:.1f}", f"{own / step.seconds:.0%}", f"{work / own / limit:.0%}" * bool(work)]
        for name, own, work in parts
    ]
    header = ["Operator", "Seconds", "Of the step", f"Of the peak, {limit / 1e9:.0f} GFLOP/s"]
    print(markdown_table(header, rows))


if __name__ == "__main__":
    main()
