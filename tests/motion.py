"""Seeded people who wander and move their limbs, filmed by cameras with clocks of their own."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from mmpose_sfda.geometry.cameras import Camera, Rig
from mmpose_sfda.multiview.recorded import Recorded
from mmpose_sfda.skeletons.humans import OPENPOSE18
from mmpose_sfda.synthetic.bodies import AGILE_HUMAN

NAMES = OPENPOSE18.keypoints
SIZE = (1280, 720)
_KEY = 12  # frames from one random pose to the next


def wandering(people, frames, rng, reach=1600):
    """A function from (F,) moments to (F, N, K, 3) joints. Bones keep their lengths."""
    keys = np.arange(-200, frames + 200, _KEY)
    parents = [AGILE_HUMAN.joints.index(bone.parent) for bone in AGILE_HUMAN.bones]
    lengths = np.linalg.norm([bone.offset for bone in AGILE_HUMAN.bones], axis=1)
    poses = AGILE_HUMAN.poses(len(keys) * people, rng).reshape(len(keys), people, -1, 3)
    bones = CubicSpline(keys, poses[:, :, 1:] - poses[:, :, parents])
    stops = np.arange(-200, frames + 300, 70)
    places = CubicSpline(stops, rng.uniform(-reach, reach, (len(stops), people, 2)))
    headings = CubicSpline(stops, rng.uniform(-3, 3, (len(stops), people)))
    heels = AGILE_HUMAN.indices(("left_heel", "right_heel"))

    def at(moments):
        offsets = bones(moments)
        offsets *= lengths[:, None] / np.linalg.norm(offsets, axis=-1, keepdims=True)
        joints = [np.zeros_like(offsets[:, :, 0])]
        for bone, parent in enumerate(parents):
            joints.append(joints[parent] + offsets[:, :, bone])
        joints = np.stack(joints, axis=2)
        turns = Rotation.from_euler("z", headings(moments).reshape(-1, 1)).as_matrix()
        joints = joints @ turns.reshape(-1, people, 3, 3)
        floor = joints[:, :, heels, 2].min(axis=-1) - 30
        return (joints + np.dstack([places(moments), -floor])[:, :, None])[
            :, :, AGILE_HUMAN.indices(NAMES)
        ]

    return at


def scattered_rig(views, rng, k1=0.0):
    """Cameras at uneven places round the stage, each with a lens of its own."""
    cameras = {}
    for view in range(views):
        angle = (view + rng.uniform(-0.25, 0.25)) * 2 * np.pi / max(views, 4)
        far = rng.uniform(4000, 6000)
        place = np.array([far * np.cos(angle), far * np.sin(angle), rng.uniform(900, 2800)])
        ahead = rng.normal((0, 0, 900), 250) - place
        right = np.cross(ahead, rng.normal((0, 0, 1), 0.03))
        turn = np.stack([right, np.cross(ahead, right), ahead])
        turn /= np.linalg.norm(turn, axis=1, keepdims=True)
        focal = rng.uniform(700, 1100)
        matrix = [[focal, 0, (SIZE[0] - 1) / 2], [0, focal, (SIZE[1] - 1) / 2], [0, 0, 1]]
        cameras[f"cam{view + 1}"] = Camera.of(matrix, turn, -turn @ place, SIZE, [k1])
    return Rig.of(cameras)


@dataclass
class Scene:
    """A rig, and the people in front of it."""

    rig: Rig
    joints: object
    rng: np.random.Generator

    @classmethod
    def of(cls, views=3, people=2, frames=200, seed=0, k1=0.0):
        rng = np.random.default_rng(seed)
        return cls(scattered_rig(views, rng, k1), wandering(people, frames, rng), rng)

    def film(self, view, moments, noise=1.5):
        """A camera's shuffled (P, K, 3) poses at `moments`, with noise, misses and outliers."""
        camera, rng = self.rig.cameras.take(view), self.rng
        turn, shift, (fx, fy), (cx, cy), terms = (each.double().numpy() for each in camera[:5])
        joints = self.joints(np.asarray(moments, float))
        matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        xy = cv2.projectPoints(joints.reshape(-1, 3), cv2.Rodrigues(turn)[0], shift, matrix, terms)
        xy = xy[0].reshape(*joints.shape[:-1], 2)
        chance = rng.random((*xy.shape[:-1], 1))
        xy += rng.normal(0, 1, xy.shape) * np.where(chance < 0.03, 30, noise)
        shown = (chance < 0.95) & ((xy > 0) & (xy < SIZE)).all(axis=-1, keepdims=True)
        poses = np.concatenate([xy, np.full_like(chance, 0.9)], axis=-1) * shown
        return [rng.permutation(frame) for frame in poses]


def recorded(views):
    """Each camera's list of frames, as the solvers read them."""
    numbers = [np.arange(len(frames)) for frames in views]
    return Recorded(numbers, lambda view, frames: [views[view][n] for n in frames], len(NAMES))
