"""Sound rigs, drawn at random: parts of Shelf, and synthetic rigs of several shapes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation
from torch import Tensor

from mmpose_sfda.apis.rig_cameras import Recording
from mmpose_sfda.apis.rig_loading import RigOptions
from mmpose_sfda.geometry.cameras import Camera, Rig
from mmpose_sfda.io.calibration import Calibration
from mmpose_sfda.io.poses2d import Poses2D
from mmpose_sfda.io.rig_poses import RigPoses
from mmpose_sfda.papers.voxelpose_da.datasets.campus_shelf import read_actors
from mmpose_sfda.rig.simulated_detector import Detector
from mmpose_sfda.skeletons.convert import convert
from mmpose_sfda.skeletons.humans import BODY25, SHELF14
from mmpose_sfda.skeletons.names import mirror_order
from mmpose_sfda.synthetic.bodies import AGILE_HUMAN

KEYPOINTS = BODY25.keypoints
# Degrees that the cameras span round the stage, and the ranges of their distance and height in mm.
SHAPES = dict(
    ring=(360, (3500, 7000), (1200, 2800)),
    arc=(150, (3500, 6000), (900, 2000)),
    ceiling=(360, (2500, 4000), (3000, 4500)),
    far=(270, (12000, 25000), (2000, 6000)),
)


@dataclass(frozen=True)
class Scene:
    """A calibration, what its cameras saw, and the true joints, which only ever score."""

    name: str
    cameras: Camera  # (V,)
    poses: Tensor  # (F, V, P, K, 3)
    truth: np.ndarray  # (F, people, 14, 3) in Shelf's layout

    def recording(self, synchronised: bool = True) -> tuple[Recording, RigPoses]:
        """As the rig's commands load it from files."""
        rig = Rig(tuple(f"cam{view}" for view in range(self.poses.shape[1])), self.cameras)
        sources = {
            name: Poses2D.of_frames(
                Path(name),
                {frame: poses[poses[..., 2].any(axis=1)] for frame, poses in enumerate(own)},
                BODY25,
            )
            for name, own in zip(rig.names, self.poses.transpose(0, 1).numpy())
        }
        recording = Recording(Calibration(rig, "memory", "mm", "z", True), rig, True, sources)
        load = RigOptions().poses if synchronised else RigOptions().unsynchronised
        return recording, load(recording, Path())


def load_shelf(data: Path) -> Scene:
    """All of Shelf's cameras and test frames."""
    options = RigOptions(image_size=(1032, 776))
    recording = options.open(data / "calibration_shelf.json", data / "openpose")
    poses, truth = (
        options.unsynchronised(recording, data),
        read_actors(data / "actorsGT.mat", range(300, 601)),
    )
    return Scene("Shelf", recording.rig.cameras, poses.read(poses.frames), truth)


def direction(rng: np.random.Generator) -> np.ndarray:
    """A random unit vector."""
    return Rotation.random(rng=rng).apply([1, 0, 0])


def moved(cameras: Camera, view: int, turn: np.ndarray, step: np.ndarray) -> Camera:
    """With one camera turned by a rotation vector in degrees, and moved by a `step`."""
    rotation, position = cameras.rotation.clone(), cameras.position
    rotation[view] = (
        torch.tensor(Rotation.from_rotvec(turn, True).as_matrix()).float() @ rotation[view]
    )
    position[view] += torch.tensor(step).float()
    return cameras._replace(
        rotation=rotation, translation=-(rotation @ position[..., None])[..., 0]
    )


def _calibrated(cameras: Camera, rng: np.random.Generator) -> Camera:
    """With a board calibration's errors, which move a camera's image by 0.5 to 2.5 pixels."""
    error = rng.uniform(0.5, 2.5) / np.sqrt(3)
    for view, focal in enumerate(cameras.focal[:, 0].tolist()):
        spread = error / focal / np.sqrt(2)
        far = float(cameras.position[view].norm())
        cameras = moved(
            cameras, view, np.degrees(rng.normal(0, spread, 3)), rng.normal(0, spread * far, 3)
        )
    zoom = 1 + torch.tensor(rng.normal(0, error, (len(cameras.focal), 1))) / (
        cameras.size[:, :1] / 4
    )
    return cameras._replace(focal=cameras.focal * zoom.float())


def _part_of(shelf: Scene, rng: np.random.Generator) -> Scene:
    views = rng.choice(5, rng.integers(2, 6), replace=False).tolist()
    count = int(rng.integers(60, 302))
    frames = slice(start := int(rng.integers(302 - count)), start + count)
    name = f"Shelf, cameras {''.join(map(str, views))}, frames {start}-{frames.stop - 1}"
    return Scene(name, shelf.cameras.take(views), shelf.poses[frames, views], shelf.truth[frames])


def _cameras(shape: str, views: int, rng: np.random.Generator) -> Camera:
    span, distances, heights = SHAPES[shape]
    cameras, width = [], rng.choice([1280, 1920])
    for angle in np.radians(
        span * (np.arange(views) + rng.uniform(-0.2, 0.2, views)) / max(views, 3)
    ):
        position = np.r_[
            rng.uniform(*distances) * np.array([np.cos(angle), np.sin(angle)]),
            rng.uniform(*heights),
        ]
        forward = rng.normal([0, 0, 900], 200) - position
        rotation = Rotation.align_vectors(
            [[0, 0, 1], [0, -1, 0]], [forward, [0, 0, 1]], [np.inf, 1]
        )[0]
        rotation = (Rotation.from_euler("z", rng.normal(0, 2), True) * rotation).as_matrix()
        focal = width * np.linalg.norm(forward) / rng.uniform(5000, 8000)
        matrix = [[focal, 0, width / 2], [0, focal, width * 9 / 32], [0, 0, 1]]
        size, lens = (width, width * 9 / 16), [rng.uniform(-0.1, 0.05)]
        cameras.append(Camera.of(matrix, rotation, -rotation @ position, size, lens))
    return Camera.stack(cameras)


def _people(count: int, frames: int, rng: np.random.Generator) -> np.ndarray:
    """(F, count, K, 3) people who wander round the stage, turn and move their limbs."""
    time, people = np.arange(frames), []

    def smooth(step: int, draw: Callable[[int], np.ndarray]) -> np.ndarray:
        keys = np.arange(0, frames + 2 * step, step)
        return CubicSpline(keys, draw(len(keys)), bc_type="natural")(time)

    pace = int(rng.integers(10, 30))
    for person in range(count):
        joints = smooth(pace, lambda n: AGILE_HUMAN.poses(n, rng))[
            :, AGILE_HUMAN.indices(KEYPOINTS)
        ]
        turns = Rotation.from_euler("z", smooth(3 * pace, lambda n: rng.uniform(-3, 3, (n, 1))))
        home = 900 * (count > 1) * np.exp(2j * np.pi * person / count)
        path = smooth(3 * pace, lambda n: rng.uniform(-1, 1, (n, 3))) * [1, 1, 0] * 1200 / count
        joints = joints @ turns.as_matrix().transpose(0, 2, 1) * rng.uniform(0.88, 1.08)
        joints[..., 2] -= joints[..., 2].min(axis=1, keepdims=True)
        people.append(joints + (path + np.array([home.real, home.imag, 0]))[:, None])
    return np.stack(people, axis=1)


def _synthetic(rng: np.random.Generator) -> Scene:
    shape, views = str(rng.choice(list(SHAPES))), int(rng.choice([2, 3, 3, 4, 4, 6, 8]))
    count, frames = int(rng.integers(1, 4)), int(rng.integers(100, 301))
    cameras = _cameras(shape, views, rng)
    joints = torch.tensor(_people(count, frames, rng)).float()
    torch.manual_seed(int(rng.integers(1 << 31)))
    error = rng.uniform(0.04, 0.12)
    detector = Detector(error=(error, 1.5 * error), false_people=0.1, fewer_views=0.1)
    everyone = torch.cat([joints, torch.full_like(joints[:, :1], torch.nan)], dim=1)
    batch = Camera(*(field.expand(frames, *field.shape) for field in cameras))
    poses = detector(batch, everyone, mirror_order(KEYPOINTS))
    truth = convert(joints, KEYPOINTS, SHELF14.keypoints, "shelf").numpy()
    return Scene(f"synthetic {shape} of {views}, {count} people", cameras, poses, truth)


def sound_rig(shelf: Scene, rng: np.random.Generator) -> Scene:
    """With even chances, a part of `shelf` or a synthetic rig. Both get calibration noise."""
    scene = _part_of(shelf, rng) if rng.random() < 0.5 else _synthetic(rng)
    return replace(scene, cameras=_calibrated(scene.cameras, rng))
