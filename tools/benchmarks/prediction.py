"""Times `predict` from video files to results, beside peers, and scores each. Use an idle machine.

A peer's command is given the file to write, and then the videos. It
writes a JSON list with the `video` (its file's name), `frame` and `keypoints` of each pose, and
prints last the seconds that it ran for once its models were loaded.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from mmpose_sfda_cli.process import quick_exit

_TOLERANCE = 0.05 * 1.25  # of the box's longer side, which the crop's exceeds by a quarter


def ours(arguments: list[str]) -> None:
    """The command, in this process. It prints its seconds without loading and setting up."""
    with quick_exit():
        from mmpose_sfda.adaptation.detector import Detector
        from mmpose_sfda.adaptation.predictor import Predictor
        from mmpose_sfda.engine.fastest import Fastest
        from mmpose_sfda_cli.main import main as command

        from clocks import Spent

        setting_up, used, stock = Spent(), set(), Fastest.__call__
        setting_up.watch(Fastest, "_collect").watch(Fastest, "_flops")
        setting_up.watch(Predictor, "__init__").watch(Detector, "__init__")
        Fastest.__call__ = lambda self, images: used.add(self) or stock(self, images)  # type: ignore[method-assign,func-returns-value]
        total, loading = setting_up.of(lambda: command(["predict", *arguments]))
        print("Engines:", *(dict(each.used) for each in used), file=sys.stderr)
        print(total - (loading or 0))


def pck(results: Path, labels: Path, videos: list[Path]) -> float:
    """PCK@0.05 of the crop's side, of the pose that fits each label best. A miss is wrong."""
    import numpy as np

    from mmpose_sfda.adaptation.pck import by_keypoint, mean_known
    from mmpose_sfda.io.files import read_json

    found, names, hits, known = defaultdict(list), {video.name for video in videos}, [], []
    for row in read_json(results):
        found[row["video"], row["frame"]].append(np.reshape(row["keypoints"], (-1, 3))[:, :2])
    for row in (row for row in read_json(labels) if row["video"] in names):
        truth, poses = np.reshape(row["keypoints"], (-1, 3)), found[row["video"], row["frame"]]
        errors = [np.linalg.norm(pose[: len(truth)] - truth[:, :2], axis=1) for pose in poses]
        known.append(truth[:, 2] > 0)
        right = [(each < _TOLERANCE * max(row["bbox"][2:])) & known[-1] for each in errors]
        hits.append(max(right, key=sum, default=np.zeros(len(truth), bool)))
    return mean_known(by_keypoint(np.array(hits), np.array(known)))


def timed(command: list[str], scratch: str) -> tuple[float, float, float]:
    """With an empty cache: the whole process's seconds, those it prints, and the processor's."""
    start, before = time.perf_counter(), sum(os.times()[2:4])
    printed = subprocess.check_output(
        command, text=True, env=os.environ | {"XDG_CACHE_HOME": scratch}
    )
    return time.perf_counter() - start, float(printed.split()[-1]), sum(os.times()[2:4]) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="holds videos/ and labels.json")
    add("--ours", nargs=2, action="append", default=[], metavar=("NAME", "ARGUMENTS"))
    add("--peer", nargs=2, action="append", default=[], metavar=("NAME", "COMMAND"))
    add("--every", type=int, default=1, help="take one video in so many")
    args = parser.parse_args()
    videos = sorted(args.folder.glob("videos/*"))[:: args.every]
    rows, files = [], [str(video) for video in videos]
    for name, words in args.ours + args.peer:
        with tempfile.TemporaryDirectory() as scratch:
            results = Path(scratch, "out/predictions.json")
            if [name, words] in args.ours:
                model, options = shlex.split(words)[:2], shlex.split(words)[2:]
                command = [sys.executable, __file__, "ours", *model, *files, *options]
                command += ["--out", str(results.parent)]
            else:
                results.parent.mkdir()
                command = [*shlex.split(words), str(results), *files]
            seconds = timed(command, scratch)
            rows.append((name, seconds, pck(results, args.folder / "labels.json", videos)))
    from mmpose_sfda.io.videos import describe
    from mmpose_sfda.visualization.tables import markdown_table

    cells = [
        [name, *(f"{a:.1f} ({a / b:.2f}x)" for a, b in zip(seconds, rows[0][1])), f"{score:.1f}"]
        for name, seconds, score in rows
    ]
    frames = sum(len(describe(video).numbers) for video in videos)
    header = [f"{frames} frames", "Whole process (s)", "Once running", "Processor", "PCK"]
    print(markdown_table(header, cells))


if __name__ == "__main__":
    if sys.argv[1:2] == ["ours"]:
        ours(sys.argv[2:])
    else:
        main()
