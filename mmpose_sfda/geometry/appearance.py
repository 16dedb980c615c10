"""What a frame and the bodies in it look like, in a few numbers: for cuts and for identities."""

import cv2
import numpy as np
from scipy.ndimage import rank_filter

_THUMBNAIL, _PATCH, _LEVELS = 32, 24, 4
_BELL = np.exp(-8 * np.linspace(-0.5, 0.5, _PATCH) ** 2)
_MIDDLE = np.outer(_BELL**0.5, _BELL**2).ravel()  # a box's edges show the background
_HALF = np.repeat([0, _LEVELS**3], _PATCH**2 // 2)
_FLAT = 4  # grey levels: a frame with less contrast shows only noise
_FADING = 0.1  # how much one frame changes the colours that a body is known by
_JUMP, NEW_SCENE = 0.03, 0.3  # the least change of a cut within one scene, and of one to another
_SUDDEN, _NEIGHBOURS = 3, 15


def _shrunk(image: np.ndarray, side: int) -> np.ndarray:
    coarse = cv2.resize(image, (4 * side, 4 * side), interpolation=cv2.INTER_NEAREST)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_AREA)


def thumbnail(image: np.ndarray) -> np.ndarray:
    """A frame at 32x32, as floats."""
    return _shrunk(image, _THUMBNAIL).astype(np.float32)


def scene_change(first: np.ndarray, second: np.ndarray) -> float:
    """How unlike two thumbnails are, whatever their brightness: 0 if alike, 1 if unrelated."""
    first, second = ((each - each.mean()) / max(each.std(), _FLAT) for each in (first, second))
    return float(np.square(first - second).mean() / 2)


def find_cuts(frames: np.ndarray, changes: np.ndarray, least: float = _JUMP) -> np.ndarray:
    """Those of the rising `frames` that begin a new shot.

    A cut is a change that is large, and far larger than those around it, as a pan's is not.

    Args:
        changes: The `scene_change` from each frame to the next.
        least: The change below which there is no cut.
    """
    if not len(changes):
        return frames[:0]
    steps = np.diff(frames)
    # The third largest, since many videos repeat frames, and two cuts may lie close together.
    usual = rank_filter(changes / steps, -3, _NEIGHBOURS, mode="constant")
    large = changes > np.minimum(least * steps, max(least, NEW_SCENE))
    return frames[1:][large & (changes > _SUDDEN * steps * usual)]


def colours(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The colour histograms of the upper and lower half of an (x1, y1, x2, y2) box.

    It is a unit vector of square roots, so that the product of two is Bhattacharyya's coefficient.
    """
    far = np.array(image.shape[1::-1])
    low = np.floor(box[:2]).clip(0, far - 1).astype(int)
    high = np.ceil(box[2:]).clip(low + 1, far).astype(int)
    patch = _shrunk(image[low[1] : high[1], low[0] : high[0]], _PATCH).reshape(-1, 3)
    bins = patch // (256 // _LEVELS) @ _LEVELS ** np.arange(3)
    return np.sqrt(np.bincount(bins + _HALF, _MIDDLE, 2 * _LEVELS**3) / _MIDDLE.sum())


def blended(known: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The `colours` that a body is known by, after one more frame."""
    return np.sqrt((1 - _FADING) * known**2 + _FADING * new**2)
