"""Whether `rig check` fails rigs with random faults, and passes sound ones."""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from drawn_faults import KNOWN, UNFORESEEN
from drawn_rigs import KEYPOINTS, Scene, load_shelf, sound_rig
from scipy.spatial.transform import Rotation
from shelf import quietly
from torch import Tensor

from mmpose_sfda.apis.rig_checking import check_recording
from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.io.sampling import evenly
from mmpose_sfda.multiview.bodies import find_bodies
from mmpose_sfda.rig.metrics import PCP3D, mean_joint_errors
from mmpose_sfda.skeletons.convert import convert
from mmpose_sfda.skeletons.humans import SHELF14
from mmpose_sfda.visualization.tables import markdown_table

SCORED_FRAMES, COSTLY = 200, 2


class Trial(NamedTuple):
    """One rig, checked as it is and again with a fault."""

    rig: str
    alarm: str  # what the check said of the sound rig, if it failed that
    seconds: float  # of CPU time, that this check took
    kind: str
    size: str
    passed: bool  # with the fault
    cost: float  # in points of PCP3D, after one similarity alignment
    unaligned_cost: float


def _filled(joints: np.ndarray) -> np.ndarray:
    """The metric needs every joint, so an unseen one is put at the body's centre."""
    return np.where(np.isnan(joints), np.nanmean(joints, axis=1, keepdims=True), joints)


def _aligned(joints: np.ndarray, truths: np.ndarray) -> np.ndarray:
    """(N, 14, 3) joints, after the similarity that brings them nearest to their frames' people."""
    for reach in (1500, 300, 150):  # millimetres within which a joint counts as its match's
        errors = [mean_joint_errors(j[None], t)[0] for j, t in zip(_filled(joints), truths)]
        targets = truths[range(len(truths)), np.argmin(errors, axis=1)]
        near = np.linalg.norm(joints - targets, axis=-1) < reach
        if near.sum() < 3:
            break
        ours, theirs = (each[near] - each[near].mean(axis=0) for each in (joints, targets))
        turn = Rotation.align_vectors(theirs, ours)[0].as_matrix()
        scale = (theirs * (ours @ turn.T)).sum() / (ours**2).sum()
        joints = scale * (joints - joints[near].mean(axis=0)) @ turn.T + targets[near].mean(axis=0)
    return joints


def pcp3d(cameras: Camera, poses: Tensor, truth: np.ndarray) -> np.ndarray:
    """By geometry: after one similarity alignment, and with none."""
    bodies = find_bodies(cameras, poses)
    joints = convert(bodies.joints, KEYPOINTS, SHELF14.keypoints, "shelf")
    kept = joints.isfinite().any(dim=2).any(dim=1)
    found, owners = joints[kept].double().numpy(), bodies.frames[kept].numpy()

    def score(joints: np.ndarray) -> float:
        results = [(joints[owners == n], np.ones(0), labels) for n, labels in enumerate(truth)]
        return quietly(PCP3D().compute_metrics, results)["PCP3D"]

    if not len(found):
        return np.zeros(2)
    return np.array([score(_filled(each)) for each in (_aligned(found, truth[owners]), found)])


def trial(shelf: Scene, seed: int, number: int, synchronised: bool) -> Trial:
    """Draw a sound rig and a fault. The kinds take turns, and the first camera keeps the time."""
    rng, kinds = np.random.default_rng([seed, number]), [*KNOWN, *UNFORESEEN]
    sound, plant = sound_rig(shelf, rng), kinds[-1 - number % len(kinds)]
    loaded, start = quietly(sound.recording, synchronised), time.process_time()
    alarm = " ".join(fault.message for fault in quietly(check_recording, *loaded).faults)
    seconds = time.process_time() - start

    faulty, size = plant(sound, int(rng.integers(1, sound.poses.shape[1])), rng)
    recording, poses = quietly(faulty.recording, synchronised)
    passed = quietly(check_recording, recording, poses).passed
    # Synchronisation may have mended it. Both rigs are scored where every camera has frames.
    frames = np.arange(len(sound.poses))
    covered = np.all([(frames >= own[0]) & (frames <= own[-1]) for own in poses.numbers], axis=0)
    frames = evenly(frames[covered] if covered.any() else frames, SCORED_FRAMES)
    before = pcp3d(sound.cameras, sound.poses[frames], sound.truth[frames])
    after = pcp3d(faulty.cameras, poses.read(frames.tolist()), sound.truth[frames])
    return Trial(sound.name, alarm, seconds, plant.__name__, size, passed, *(before - after))


def report(trials: list[Trial]) -> Iterator[str]:
    """The counts, and then every false alarm and every costly fault that passed."""
    rows = []
    for name, kinds in dict(known=KNOWN, unforeseen=UNFORESEEN).items():
        own = [each for each in trials if each.kind in {kind.__name__ for kind in kinds}]
        costly = [each for each in own if each.cost > COSTLY]
        unaligned = [each for each in own if each.unaligned_cost > COSTLY]
        counts = [n for some in (own, costly, unaligned) for n in (len(some), _passes(some))]
        rows.append([name, *map(str, counts)])
    yield markdown_table(
        ["Kinds", "Faults", "pass", "Costly", "pass", "Costly if unaligned", "pass"], rows
    )
    for each in trials:
        if each.passed and max(each.cost, each.unaligned_cost) > COSTLY:
            costs = f"{each.cost:.1f}, or {each.unaligned_cost:.1f} unaligned"
            yield f"Passed: {each.kind} {each.size} in {each.rig}. It costs {costs}."
    alarms = [each for each in trials if each.alarm]
    yield f"Of {len(trials)} sound rigs, {len(alarms)} fail."
    yield from (f"{each.rig}: {each.alarm}" for each in alarms)
    seconds = [each.seconds for each in trials]
    yield f"CPU time of a check: {np.median(seconds):.2f} s, and at most {max(seconds):.2f} s."


def _passes(trials: list[Trial]) -> int:
    return sum(each.passed for each in trials)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="Shelf's folder, as for shelf.py")
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--count", type=int, default=100, help="of sound rigs, and of faults")
    parser.add_argument("--no-sync", action="store_true", help="leave time faults to the check")
    args = parser.parse_args()
    shelf, trials = quietly(load_shelf, args.data), []
    for number in range(args.count):
        trials.append(trial(shelf, args.seed, number, not args.no_sync))
        print(json.dumps(trials[-1]._asdict()), file=sys.stderr, flush=True)
    print(*report(trials), sep="\n")


if __name__ == "__main__":
    main()
