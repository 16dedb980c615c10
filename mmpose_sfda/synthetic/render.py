"""Draws posed bodies in one of several looks. The looks are the domains."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from mmpose_sfda.synthetic.bodies import Body

Color = tuple[float, float, float]
_SUBPIXEL_BITS = 4
_SPOTS = 4  # on each bone
_SHADE = dict(left=1.35, right=0.6)


@dataclass(frozen=True)
class Look:
    """Colours are BGR, and each picture moves them a little."""

    sky: Color
    ground: Color
    coat: Color
    clutter: int = 0  # strokes in the background
    spots: float = 0.0  # how much darker the coat's pattern is
    noise: float = 0.0  # standard deviation, in grey levels
    blur: float = 0.0  # sigma, in pixels
    sided: bool = True  # lit from the body's left, so that a small model can tell the sides apart


STUDIO = Look(sky=(225, 220, 215), ground=(185, 190, 195), coat=(70, 115, 165), clutter=2)
FIELD = Look(
    sky=(190, 160, 120), ground=(95, 160, 120), coat=(95, 100, 115), clutter=14, spots=0.4, noise=9
)
LOOKS = dict(studio=STUDIO, field=FIELD)


def _near(color: Color, spread: float, rng: np.random.Generator) -> np.ndarray:
    return np.array(color) + rng.uniform(-spread, spread) + rng.uniform(-spread, spread, 3) / 2


def _capsules(image: np.ndarray, ends: ArrayLike, radii: ArrayLike, colors: ArrayLike) -> None:
    """Paint N of them, in order, between (N, 2, 2) ends."""
    points = (np.clip(ends, -1e4, 1e4) * 2**_SUBPIXEL_BITS).astype(int).tolist()
    widths = (2 * np.asarray(radii)).round().clip(1, 255).astype(int).tolist()
    for (start, end), width, color in zip(points, widths, np.asarray(colors).tolist()):
        cv2.line(image, start, end, color, width, cv2.LINE_AA, _SUBPIXEL_BITS)


def backdrop(size: tuple[int, int], look: Look, rng: np.random.Generator) -> np.ndarray:
    """An empty (H, W, 3) scene of `size` (width, height)."""
    width, height = size
    rows = np.linspace(0, 1, height)[:, None, None]
    below = np.clip((rows - rng.uniform(0.3, 0.7)) * 8 + 0.5, 0, 1)
    column = _near(look.sky, 20, rng) * (1 - below) + _near(look.ground, 20, rng) * below
    image = np.repeat(column.clip(0, 255).astype(np.uint8), width, axis=1)
    strokes = [
        (
            rng.random(2) * size + rng.normal(0, min(size) / 10, (2, 2)),
            rng.uniform(0.004, 0.03) * min(size),
            _near(look.ground, 45, rng),
        )
        for _ in range(look.clutter)
    ]
    if strokes:
        _capsules(image, *zip(*strokes))
    return image


def draw_body(
    image: np.ndarray,
    body: Body,
    xy: np.ndarray,
    depth: np.ndarray,
    pixels_per_mm: float,
    look: Look,
    rng: np.random.Generator,
) -> None:
    """Paint a body whose joints are at (J, 2) pixels and (J,) millimetres from the viewer."""
    coat, joints = _near(look.coat, 20, rng), body.joints
    order = np.argsort(-depth[1:]).tolist()
    bones = [body.bones[index] for index in order]
    ends = xy[[[joints.index(bone.parent), index + 1] for bone, index in zip(bones, order)]]
    radii = np.array([bone.radius * pixels_per_mm for bone in bones])
    shades = [[_SHADE.get(bone.joint.partition("_")[0], 1.0) ** look.sided] for bone in bones]
    colors = coat * shades
    dots = [b.joint.endswith("eye") or (b.joint == "nose" and not look.sided) for b in bones]
    ends[dots, 0], colors[dots] = ends[dots, 1], coat / 5
    if look.spots:  # each bone is followed by its own
        draws = [(rng.random((_SPOTS, 1)), rng.standard_normal((_SPOTS, 2))) for _ in bones]
        along, aside = map(np.array, zip(*draws))
        spots = ends[:, :1] + along * np.diff(ends, axis=1) + aside * (radii[:, None, None] / 3)
        ends = np.hstack([ends[:, None], spots[:, :, None].repeat(2, axis=2)])
        radii = radii[:, None] / [1, *[3] * _SPOTS]
        colors = colors[:, None] * [[1], *[[1 - look.spots]] * _SPOTS]
    _capsules(image, ends.reshape(-1, 2, 2), radii.ravel(), colors.reshape(-1, 3))


def develop(image: np.ndarray, look: Look, rng: np.random.Generator) -> np.ndarray:
    """The picture as the look's camera would record it."""
    if look.blur:
        image = cv2.GaussianBlur(image, (0, 0), look.blur)
    if look.noise:
        noisy = image + look.noise * rng.standard_normal(image.shape, np.float32)
        image = noisy.clip(0, 255).astype(np.uint8)
    return image


def portrait(
    body: Body, look: Look, size: tuple[int, int], rng: np.random.Generator, yaw: float = 25
) -> tuple[np.ndarray, np.ndarray]:
    """An image of one body, seen within `yaw` degrees of either side, and its (J, 2) joints."""
    angles = [rng.uniform(-yaw, yaw) + rng.choice([0, 180]), rng.uniform(0, 15), rng.normal(0, 6)]
    x, depth, z = Rotation.from_euler("zxy", angles, degrees=True).apply(body.poses(1, rng)[0]).T
    flat = np.stack([x, -z], axis=1)
    scale = rng.uniform(0.6, 0.75) * (size / np.ptp(flat, axis=0)).min()
    middle = (flat.min(axis=0) + flat.max(axis=0)) / 2
    xy = (flat - middle) * scale + rng.uniform(0.45, 0.55, 2) * size
    image = backdrop(size, look, rng)
    draw_body(image, body, xy, depth, scale, look, rng)
    return develop(image, look, rng), xy
