"""The epipolar geometry and the time offset of two cameras, from their 2D poses alone.

Each guess pairs a track of one camera with a track of the other, at one offset. The eight-point
algorithm's equations for all offsets are cross-correlations, so one FFT gives them. A guess is then
refitted to everyone in view, and judged by how many poses it explains.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft
from scipy.ndimage import minimum_filter1d

from mmpose_sfda.geometry.clocks import Clock
from mmpose_sfda.geometry.tracking import body_sizes
from mmpose_sfda.io.sampling import evenly
from mmpose_sfda.multiview.calibration.bundles import tracks_of
from mmpose_sfda.multiview.recorded import Recorded

_WINDOW, _PIECE, _SHORTEST = 400, 80, 10  # frames: compared, in a piece of a track, and the fewest
_PIECES, _TRACKS, _OFFSETS_EACH = 16, 10, 3
_GUESSES, _KEPT = 120, 4
_MOST_POINTS = 150
_FEW_FRAMES, _MANY_FRAMES = 20, 60
# As shares of a body's size: the distance from the epipolar lines of a fair match, and of none.
_FAIR, UNMATCHED = 0.015, 0.06


class Link(NamedTuple):
    """How a second camera's images and frames relate to a first one's."""

    matrix: np.ndarray  # (3, 3) the fundamental matrix, in pixels: first @ matrix @ second is 0
    clock: Clock  # the second's frames against the first's
    support: float  # from 0 to 1


def sizes_of(poses: np.ndarray) -> np.ndarray:
    """(...,) the size in pixels of (..., K, 3) poses; NaN for an empty one."""
    return body_sizes(np.where(poses[..., 2:] > 0, poses[..., :2], np.nan))


class _Poses(NamedTuple):
    points: np.ndarray  # (F, P, K, 3) homogeneous
    scores: np.ndarray  # (F, P, K)
    sizes: np.ndarray  # (F, P)

    @classmethod
    def of(cls, poses: np.ndarray, frame: np.ndarray) -> _Poses:
        """From (F, P, K, 3) poses, in the coordinates that the (3, 3) `frame` gives a pixel."""
        points = np.concatenate([poses[..., :2], np.ones_like(poses[..., 2:])], axis=-1) @ frame.T
        sizes = np.nan_to_num(sizes_of(poses), nan=1).clip(1) * frame[0, 0]
        return cls(points.astype(np.float32), poses[..., 2].clip(max=1), sizes.astype(np.float32))

    def take(self, *index: np.ndarray) -> _Poses:
        return _Poses(*(field[index] for field in self))


def _normalising(poses: np.ndarray) -> np.ndarray:
    """(3, 3) Hartley's change of coordinates, which centres the keypoints and scales them to 1."""
    xy = poses[poses[..., 2] > 0][:, :2]
    (x, y), spread = xy.mean(axis=0), xy.std(axis=0).mean() + 1
    return np.array([[1, 0, -x], [0, 1, -y], [0, 0, spread]], float) / spread


def _distances(matrix: np.ndarray, first: _Poses, second: _Poses) -> tuple[np.ndarray, ...]:
    """(F, P, Q, K) Sampson's distances as shares of the bodies' sizes, and their denominators."""
    matrix = matrix.astype(np.float32)
    lines = (first.points.reshape(-1, 3) @ matrix).reshape(first.points.shape)
    back = (second.points.reshape(-1, 3) @ matrix.T).reshape(second.points.shape)
    own = (back[..., 0] ** 2 + back[..., 1] ** 2)[:, None] * first.sizes[..., None, None] ** 2
    other = (lines[..., 0] ** 2 + lines[..., 1] ** 2)[:, :, None] * second.sizes[
        :, None, :, None
    ] ** 2
    residuals = sum(lines[:, :, None, :, n] * second.points[:, None, :, :, n] for n in range(3))
    scales = np.sqrt(own + other + 1e-20)
    return np.abs(residuals) / scales, scales


def _mismatches(distances: np.ndarray, first: _Poses, second: _Poses) -> np.ndarray:
    """(F, P, Q) for whole poses. Few keypoints may fit by chance, so one more counts as a miss."""
    weights = first.scores[:, :, None] * second.scores[:, None]
    total = np.einsum("...k,...k", distances.clip(max=UNMATCHED), weights)
    return (total + 0.5 * UNMATCHED) / (np.einsum("...k->...", weights) + 0.5)


def matches(link: Link, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, ...]:
    """The frames and the two slots of those (F, P, K, 3) poses that `link` makes one body."""
    pair = _Poses.of(first, np.eye(3)), _Poses.of(second, np.eye(3))
    return _mutual(
        _mismatches(_distances(link.matrix / np.abs(link.matrix).max(), *pair)[0], *pair)
    )


def _mutual(mismatches: np.ndarray) -> tuple[np.ndarray, ...]:
    best = np.minimum(mismatches.min(axis=1, keepdims=True), mismatches.min(axis=2, keepdims=True))
    return np.nonzero((mismatches <= best) & (mismatches < 0.8 * UNMATCHED))


def _refitted(
    matrix: np.ndarray, first: _Poses, second: _Poses, rounds: int
) -> tuple[np.ndarray, float]:
    """A fundamental matrix, refitted to the poses that it matches; and the share that it does."""
    for left in reversed(range(rounds + 1)):
        distances, scales = _distances(matrix, first, second)
        mismatches = _mismatches(distances, first, second)
        frame, own, other = found = _mutual(mismatches)
        if not left or len(frame) < 3:
            break
        a, b = first.take(frame, own), second.take(frame, other)
        weights = a.scores * b.scores / scales[found] ** 2 / (1 + (distances[found] / _FAIR) ** 2)
        weights /= 1 + (mismatches[found][:, None] / (2 * _FAIR)) ** 4
        rows = (a.points[..., None] * b.points[..., None, :]).reshape(-1, 9).astype(float)
        matrix = np.linalg.eigh(rows.T @ (rows * weights.reshape(-1, 1)))[1][:, 0].reshape(3, 3)
    counts = [each.scores.any(axis=-1).sum(axis=1) for each in (first, second)]
    explained = (1 / (1 + (mismatches[found] / _FAIR) ** 2)).sum()
    return matrix, float(explained / max(1, np.minimum(*counts).sum()))


def _tracks(poses: _Poses, length: int, count: int) -> Iterator[np.ndarray]:
    """The fullest pieces of tracks, as (F, K, 9): each keypoint's weighted outer product."""
    frames, slots = np.nonzero(poses.scores.any(axis=-1))
    found = poses.take(frames, slots)
    ids = tracks_of(frames, np.where(found.scores[..., None] > 0, found.points[..., :2], np.nan))
    weights = found.scores**3
    pieces = [
        piece
        for track in (np.flatnonzero(ids == each) for each in np.unique(ids))
        for piece in np.array_split(track, max(1, round(len(track) / length)))
        if len(piece) >= _SHORTEST
    ]
    for piece in sorted(pieces, key=lambda each: -weights[each].sum())[:count]:
        points, track = found.points[piece], np.zeros((*poses.scores.shape[::2], 9))
        products = (points[..., None] * points[..., None, :]).reshape(*points.shape[:2], 9)
        track[frames[piece]] = products * (weights[piece] / found.sizes[piece, None])[..., None]
        yield track


def _errors(sums: np.ndarray) -> np.ndarray:
    """(S,) the least Sampson error for (S, 3, 3, 3, 3) sums of two tracks' outer products."""
    weights = sums[:, 2, 2, 2, 2]
    means = sums / weights[:, None, None, None, None]
    values, vectors = np.linalg.eigh(means.swapaxes(2, 3).reshape(-1, 9, 9))
    matrices = vectors[..., 0].reshape(-1, 3, 3)
    slopes = np.einsum("sij,sik,sjk->s", means[..., 2, 2], matrices[..., :2], matrices[..., :2])
    slopes += np.einsum("sij,ski,skj->s", means[:, 2, 2], matrices[:, :2], matrices[:, :2])
    return np.abs(values[:, 0]) / (slopes + 1e-12) / weights**0.5


def _fundamental(first: np.ndarray, second: np.ndarray, shift: int) -> np.ndarray | None:
    """The matrix of two tracks, by least median of squares: a track may change its body."""
    rows = np.arange(max(0, -shift), min(len(first), len(second) - shift))
    pair = np.stack([first[rows], second[rows + shift]])[..., 6:]  # weighted homogeneous points
    pair = pair[:, (pair[..., 2] > 0).all(axis=0)]
    pair = pair[:, evenly(np.arange(pair.shape[1]), _MOST_POINTS)]
    if pair.shape[1] < 2 * _SHORTEST:
        return None
    theirs, own = (pair[..., :2] / pair[..., 2:])[::-1]
    return cv2.findFundamentalMat(theirs, own, cv2.FM_LMEDS, 0, 0.9)[0]


def _guesses(first: _Poses, second: _Poses, allowed: range) -> Iterator[tuple[int, np.ndarray]]:
    """The offsets at which some pair of tracks fits best, each with its fundamental matrix."""
    size = fft.next_fast_len(len(first.scores) + len(second.scores), real=True)
    others = [(each, fft.rfft(each, size, axis=0)) for each in _tracks(second, _WINDOW, _TRACKS)]
    shifts, found = np.array(allowed)[::2], []
    for track in _tracks(first, _PIECE, _PIECES):
        spectrum = fft.rfft(track, size, axis=0).conj().mT
        for other, theirs in others:
            sums = fft.irfft(spectrum @ theirs, size, axis=0)[shifts].reshape(-1, 3, 3, 3, 3)
            overlap = sums[:, 2, 2, 2, 2]
            if (ample := overlap > max(0.4 * overlap.max(initial=0), 1e-3)).any():
                errors = _errors(sums[ample])
                valleys = np.flatnonzero(errors == minimum_filter1d(errors, 7))
                best = valleys[np.argsort(errors[valleys])[:_OFFSETS_EACH]]
                found += [(errors[n], track, other, int(shifts[ample][n])) for n in best]
    for _, track, other, shift in sorted(found, key=lambda each: each[0])[:_GUESSES]:
        if (matrix := _fundamental(track, other, shift)) is not None:
            yield shift, matrix


def find_links(recorded: Recorded, views: tuple[int, int], guess: Clock, reach: int) -> list[Link]:
    """The likeliest ways in which the second of two `views` relates to the first, best first.

    Args:
        guess: The second's frames against the first's. Its rate is taken as true.
        reach: How many of the first's frames the offset may be wrong by.
    """
    start, stop = recorded.liveliest(views[0], _WINDOW)
    early, late = guess.moments(recorded.numbers[views[1]][[0, -1]]).round().astype(int)
    begin, end = max(start - reach, early), min(stop + reach, late)
    if end - begin < _SHORTEST:
        return []
    listed = [
        recorded.at(views[0], range(start, stop + 1)),
        recorded.at(views[1], guess.nearest(range(begin, end + 1))),
    ]
    if not all(each.any() for each in listed):
        return []
    frames = [_normalising(each) for each in listed]
    first, second = map(_Poses.of, listed, frames, strict=True)
    busy, shown = (np.flatnonzero(each.scores.any(axis=(1, 2))) for each in (first, second))
    level = start - begin  # the shift from the first's rows to the second's, under the guess
    allowed = range(max(level - reach, -(stop - start)), min(level + reach, end - begin) + 1)

    def judged(shift: int, matrix: np.ndarray, count: int, rounds: int) -> tuple:
        shared = np.intersect1d(busy, shown - shift, assume_unique=True)
        if len(rows := evenly(shared, count)) < _SHORTEST or shift not in allowed:
            return 0.0, shift, matrix
        matrix, share = _refitted(matrix, first.take(rows), second.take(rows + shift), rounds)
        return share * (len(shared) / len(busy)) ** 0.25, shift, matrix

    def climbed(shift: int, matrix: np.ndarray) -> tuple:
        best = judged(shift, matrix, _MANY_FRAMES, 6)
        for step in (8, 4, 2, 1):
            near = (judged(best[1] + n, best[2], _MANY_FRAMES, 3) for n in (0, -step, step))
            best = max(near, key=lambda each: each[0])
        return best

    rough = [judged(*each, _FEW_FRAMES, 4) for each in _guesses(first, second, allowed)]
    found = _distinct([climbed(*each[1:]) for each in _distinct(rough)])
    return [
        Link(
            frames[0].T @ matrix @ frames[1],
            Clock(float(guess.offset + (shift - level) * guess.rate), guess.rate),
            support,
        )
        for support, shift, matrix in found
    ]


def _distinct(guesses: list[tuple]) -> list[tuple]:
    """The best few of some (support, shift, matrix), without near copies of a better one."""
    kept: list[tuple] = []
    for guess in sorted(guesses, key=lambda each: -each[0]):
        alike = (abs(guess[1] - k[1]) < 8 and abs((guess[2] * k[2]).sum()) > 0.98 for k in kept)
        if guess[0] > 0 and not any(alike):
            kept.append(guess)
    return kept[:_KEPT]
