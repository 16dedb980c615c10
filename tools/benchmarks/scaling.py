"""How `adapt` grows with its input: each stage's time and peak memory, on repeated images."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from mmpose_sfda.io.files import read_json
from mmpose_sfda.io.images import read_image
from mmpose_sfda.io.videos import video_writer
from mmpose_sfda.visualization.tables import markdown_table


def footage(images: list[Path], kind: str, count: int, folder: Path) -> Path:
    """`count` links to copies of the images, or a video of as many frames made of them."""
    folder.mkdir()
    if kind == "images":
        for number in range(count):
            path, first = folder / f"{number}.jpg", number % len(images)
            if number == first:
                path.write_bytes(images[number].read_bytes())
            else:
                path.hardlink_to(folder / f"{first}.jpg")
        return folder
    frames = [read_image(path) for path in images[:50]]
    with video_writer(folder / "clip.mp4", 25) as write:
        for number in range(count):
            write(frames[number // 5 % len(frames)])
    return folder


def measure(data: Path, inputs: Path, out: Path, steps: int) -> list[str]:
    """One run, in a process of its own."""
    model = [data / "source_model" / name for name in ("config.py", "model.pth")]
    command = [sys.executable, "-c", "from mmpose_sfda_cli.main import main; main()", "adapt"]
    command += map(str, [*model, inputs, "--out", out, "--boxes", "whole", "--iters", steps])
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
    if status:
        sys.exit("error: the run failed.")
    seconds = read_json(out / "summary.json")["seconds"]
    stages = (f"{seconds[name]:.1f}" for name in ("boxes", "adaptation", "prediction"))
    return [*stages, str(usage.ru_maxrss >> 10)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds source_model/, lsp/ and buffy/")
    parser.add_argument("--images", nargs="*", type=int, default=[10_000, 100_000])
    parser.add_argument("--frames", nargs="*", type=int, default=[500, 5000])
    parser.add_argument("--iters", type=int, default=50)
    args = parser.parse_args()
    rows = []
    for kind, origin, counts in (("images", "lsp", args.images), ("frames", "buffy", args.frames)):
        images = sorted((args.data / origin / "images").iterdir())
        for count in counts:
            with tempfile.TemporaryDirectory() as scratch:
                inputs = footage(images, kind, count, Path(scratch, "in"))
                rows.append(
                    [
                        f"{count} {kind}",
                        *measure(args.data, inputs, Path(scratch, "out"), args.iters),
                    ]
                )
    header = ["Input", "Start-up (s)", "Adaptation (s)", "Prediction (s)", "Peak (MB)"]
    print(markdown_table(header, rows))


if __name__ == "__main__":
    main()
