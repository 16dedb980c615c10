"""Times every feature on a small input and on one ten times as large. Use an idle machine."""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from mmengine.registry import init_default_scope

from mmpose_sfda.visualization.tables import markdown_table

from samples import write_inputs, write_weights
from workloads import ONE_SIZE, WORKLOADS, Bench

_SCALES = (1, 10)


def measure(name: str, inputs: Path, scale: int, out: Path) -> list[str]:
    """One workload's cells of the table, in this process."""
    init_default_scope("mmpose")
    words, (total, networks) = WORKLOADS[name](Bench(inputs, scale, out))
    outside = f"{1 - networks / total:.0%}" if networks else ""
    status = Path("/proc/self/status").read_text()  # `ru_maxrss` would begin at the parent's
    peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0])
    in_child = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss and not words
    return [words, f"{total:.3g}", "" if in_child else str(peak >> 10), outside]


def in_a_process(name: str, inputs: Path, scale: int) -> list[str]:
    """As `measure`, with nothing in memory or in the index cache."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [
            sys.executable,
            __file__,
            "--inputs",
            str(inputs),
            "--one",
            name,
            str(scale),
            f"{scratch}/out",
        ]
        done = subprocess.run(
            command, capture_output=True, text=True, env=os.environ | dict(XDG_CACHE_HOME=scratch)
        )
    if done.returncode:
        sys.exit(done.stderr)
    cells = json.loads(done.stdout.splitlines()[-1])
    print(name, *cells, sep=" | ", file=sys.stderr, flush=True)
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for the workloads' names")
    parser.add_argument("--inputs", type=Path, default="work_dirs/interfaces", help="made once")
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    inputs = args.inputs.absolute()
    if args.one:
        print(json.dumps(measure(args.one[0], inputs, int(args.one[1]), Path(args.one[2]))))
        return
    if not inputs.exists():
        inputs.parent.mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(dir=inputs.parent))
        write_weights(partial)
        for scale in _SCALES:
            write_inputs(partial / str(scale), scale)
        partial.rename(inputs)
    rows = []
    for name in filter(re.compile(args.only).search, WORKLOADS):
        found = [
            in_a_process(name, inputs, scale) for scale in _SCALES[: 1 if name in ONE_SIZE else 2]
        ]
        rows.append([name, *(" / ".join(filter(None, cells)) for cells in zip(*found))])
    print(markdown_table(["Work", "Input", "Seconds", "Peak (MB)", "Outside the networks"], rows))


if __name__ == "__main__":
    main()
