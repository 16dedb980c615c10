"""Multi-view scenes: a ring of cameras, people inside it, and what each camera sees."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from mmpose_sfda.geometry.cameras import Camera, Rig
from mmpose_sfda.synthetic.bodies import Body
from mmpose_sfda.synthetic.render import Look, backdrop, develop, draw_body

_PERSONAL_SPACE = 900  # millimetres between two people, at least


def ring_rig(
    views: int,
    size: tuple[int, int],
    radius: float = 5000,
    height: float = 2000,
    field_of_view: float = 45,
    turn: float = 20,
) -> Rig:
    """Cameras spread evenly round the origin from the angle `turn`, looking at hip height."""
    focal = size[0] / 2 / np.tan(np.deg2rad(field_of_view / 2))
    matrix = [[focal, 0, size[0] / 2], [0, focal, size[1] / 2], [0, 0, 1]]
    cameras = {}
    for view, angle in enumerate(np.deg2rad(turn + np.arange(views) * 360 / max(views, 3))):
        position = np.array([radius * np.cos(angle), radius * np.sin(angle), height])
        forward = np.array([0, 0, 900]) - position
        right = np.cross(forward, [0, 0, 1])
        rotation = np.stack([right, np.cross(forward, right), forward])
        rotation /= np.linalg.norm(rotation, axis=1, keepdims=True)
        cameras[str(view)] = Camera.of(matrix, rotation, -rotation @ position, size)
    return Rig.of(cameras)


def crowd(body: Body, count: int, reach: float, rng: np.random.Generator) -> np.ndarray:
    """(count, J, 3) poses that stand apart, within `reach` of the origin along x and y."""
    tries = rng.uniform(-reach, reach, (32, count, 2))
    gaps = np.linalg.norm(tries[:, :, None] - tries[:, None], axis=-1) + 1e9 * np.eye(count)
    places = tries[gaps.min(axis=(1, 2)).clip(max=_PERSONAL_SPACE).argmax()]
    turns = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi, (count, 1))).as_matrix()
    return (
        body.poses(count, rng) @ turns.transpose(0, 2, 1) + np.c_[places, np.zeros(count)][:, None]
    )


def photograph(
    camera: Camera, body: Body, poses: np.ndarray, look: Look, rng: np.random.Generator
) -> np.ndarray:
    """What one camera sees of (P, J, 3) poses."""
    points = torch.tensor(poses, dtype=torch.float32)
    xy = camera.project(points)[0].numpy()
    depth = (points @ camera.rotation[2] + camera.translation[2]).numpy()
    width, height = camera.size.int().tolist()
    image = backdrop((width, height), look, rng)
    for person in np.argsort(-depth[:, 0]):
        if depth[person].min() > 0:
            scale = float(camera.focal[0]) / depth[person, 0]
            draw_body(image, body, xy[person], depth[person], scale, look, rng)
    return develop(image, look, rng)
