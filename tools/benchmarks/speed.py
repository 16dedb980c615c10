"""Times a MAPS training step or a frame of 3D inference, beside a peer. Use an idle machine."""

import argparse
import itertools
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.device import get_device
from mmengine.runner import Runner
from mmengine.structures import BaseDataElement

from mmpose_sfda.apis import rig_predict
from mmpose_sfda.engine.allocator import reusing_freed_memory
from mmpose_sfda.geometry.cameras import Camera, Rig
from mmpose_sfda.geometry.voxels import Grid
from mmpose_sfda.io.calibration import read_voxelpose_rig
from mmpose_sfda.io.source_config import read_config
from mmpose_sfda.papers.voxelpose_da.datasets.campus_shelf import ShelfDataset
from mmpose_sfda.papers.voxelpose_da.scene import Scene
from mmpose_sfda.rig.ray_net import RayNet
from mmpose_sfda.rig.simulated_detector import Detector
from mmpose_sfda.skeletons.humans import COCO17
from mmpose_sfda.skeletons.names import mirror_order
from mmpose_sfda.synthetic.bodies import AGILE_HUMAN
from mmpose_sfda.synthetic.scenes import crowd
from mmpose_sfda.visualization.tables import markdown_table

from clocks import StepClock, now
from runs import ROOT


def _runner(config: str, folder: str, options: dict[str, Any]) -> Runner:
    settings = read_config(ROOT / "configs" / config)
    settings.merge_from_dict({"work_dir": folder, "log_level": "ERROR", **options})
    return Runner.from_cfg(settings)


def maps_runner(data: Path, folder: str, precision: str, batch_size: int, steps: int) -> Runner:
    """The paper's setting on LSP, from random weights. No image is served from the cache."""
    options = {
        "data_root": str(data),
        "model.precision": precision,
        "train_cfg.max_iters": steps,
        "train_dataloader.batch_size": batch_size,
        "train_dataloader.num_workers": 0,
        "train_dataloader.dataset.cache_mb": 0,
        "train_dataloader.sampler.rounds": 1,
        "train_dataset.indices": 2 * batch_size,  # keeps the selection round short
        "default_hooks.checkpoint": None,
        "load_from": f"{folder}/random.pth",
        **dict.fromkeys(["val_cfg", "val_dataloader", "val_evaluator"]),
    }
    runner = _runner("maps/surreal_lsp.py", folder, options)
    torch.save(runner.model.teacher.state_dict(), f"{folder}/random.pth")
    return runner


def maps_step(args: argparse.Namespace, folder: str) -> list[float]:
    """A training step of `maps_runner`."""
    runner = maps_runner(args.data, folder, args.variant, args.batch_size, args.repeats + 1)
    runner.register_hook(clock := StepClock())
    runner.train()
    return [clock.median.total]


def _shelf(data: Path) -> tuple[Rig, torch.Tensor]:
    """Its cameras, and (1, 4, 17, 3) people."""
    rig = read_voxelpose_rig(data / "shelf/calibration_shelf.json", ShelfDataset.IMAGE_SIZE)
    poses = crowd(AGILE_HUMAN, 4, 1200, np.random.default_rng(0))
    return rig, torch.tensor(poses[None, :, AGILE_HUMAN.indices(COCO17.keypoints)]).float()


def rig_frame(args: argparse.Namespace, _: str) -> list[float]:
    """The fast model, from five Shelf views' noisy detections of four people to their 3D joints."""
    (rig, poses), mirror = _shelf(args.data), mirror_order(COCO17.keypoints)
    frames = 1 if args.variant == "frame by frame" else 50
    detector = Detector(error=(0.05, 0.05), mistaken=0, fewer_views=0)
    detections = detector(
        Camera.stack([rig.cameras] * frames), poses.expand(frames, -1, -1, -1), mirror
    )
    network, times = RayNet(mirror).to(get_device()).eval(), []
    network.taught.fill_(True)
    for _repeat in range(10 * args.repeats + 1):
        start = now()
        found = network.find(rig.cameras, detections)
        times.append((now() - start) / frames)
    if len(found.frames) < 3.9 * frames:
        sys.exit(f"error: only {len(found.frames) / frames} people a frame were found.")
    return times[1:]


@reusing_freed_memory()  # as the test loop does
def voxelpose_frame(args: argparse.Namespace, folder: str) -> list[float]:
    """Five Shelf views of four people, from heatmaps to 3D joints, with random weights."""
    options = {
        "model.precision": args.variant,
        "model.proposal_net.max_people": 4,
        "model.proposal_net.threshold": -np.inf,
    }
    model = _runner("voxelpose_da/shelf_detections.py", folder, options).model.eval()
    rig, poses = _shelf(args.data)
    room, size = Grid(**ShelfDataset.ROOM), ShelfDataset.INPUT_SIZE
    samples = [BaseDataElement(metainfo=dict(rig=rig, room=room, input_size=size))]
    device = model.data_preprocessor.device
    present = torch.ones(1, 5, dtype=torch.bool, device=device)
    scene = Scene(samples, present, (200, 152))
    heatmaps = scene.draw(scene.observe(poses.to(device)), model.sigma)
    times = []
    for _ in range(args.repeats + 1):
        start = now()
        model.find_people(Scene(samples, present, (200, 152)), heatmaps)
        times.append(now() - start)
    return times[1:]


def take_frame(args: argparse.Namespace, folder: str) -> list[float]:
    """`rig predict --model` on Shelf's detections, played to and fro, in the processor's time."""
    count = int(args.variant.split()[0])
    for camera in (args.data / "shelf/openpose").iterdir():
        files, own = sorted(camera.iterdir()), Path(folder, "take", camera.name)
        own.mkdir(parents=True)
        for number, file in zip(range(count), itertools.cycle(files + files[-2:0:-1])):
            shutil.copy(file, own / f"{number:06}_keypoints.json")
    given = args.data / "shelf/calibration_shelf.json", f"{folder}/take", f"{folder}/out"
    start = time.process_time()
    rig_predict(*given, model=args.model, fps=25, image_size=ShelfDataset.IMAGE_SIZE)
    return [(time.process_time() - start) / count]


WORK = dict(maps=maps_step, voxelpose=voxelpose_frame, rig=rig_frame, take=take_frame)
_VARIANTS = dict(take=("6000 frames", "300 frames"), rig=("frame by frame", "50 frames at once"))


def _seconds(command: list[str]) -> float:
    print(shlex.join(command), file=sys.stderr, flush=True)
    return float(subprocess.check_output(command, text=True).split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=WORK)
    parser.add_argument("data", type=Path, help="holds lsp/ and shelf/calibration_shelf.json")
    parser.add_argument(
        "--peer", action="append", default=[], help="a command that prints its seconds last"
    )
    parser.add_argument("--repeats", type=int, default=3, help="after one to warm up")
    parser.add_argument("--batch-size", type=int, default=32, help="of the MAPS step")
    parser.add_argument("--model", help="for `take`: the folder of `rig train` on Shelf")
    parser.add_argument("--variant", help="time only ours: `auto` or `fp32`, or one of `rig`'s")
    args = parser.parse_args()
    if args.variant:
        with tempfile.TemporaryDirectory() as folder:
            print(statistics.median(WORK[args.work](args, folder)))
        return
    peers = {f"peer {n}": _seconds(shlex.split(each)) for n, each in enumerate(args.peer, 1)}
    ours = {
        f"ours, {p}": _seconds([sys.executable, *sys.argv, "--variant", p])
        for p in _VARIANTS.get(args.work, ("auto", "fp32"))
    }
    rows = [
        [name, f"{seconds:.3g}", *(f"{peer / seconds:.1f}x" for peer in peers.values())]
        for name, seconds in (peers | ours).items()
    ]
    print(markdown_table([args.work, "Seconds", *(f"Speed over {name}" for name in peers)], rows))


if __name__ == "__main__":
    main()
