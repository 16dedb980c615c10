"""Frame numbers and times, from a video's timestamps."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import median_filter

from mmpose_sfda.errors import InputError

MAX_FRAMES = 10_000_000
_SLACK = 0.25  # of a period: how far a steady camera's step may be from a whole number of them
_CATCHING_UP = 8  # the frames within which a stalled recorder makes up its delay


@dataclass(frozen=True, eq=False)
class Video:
    """The frames of a video or TIFF stack. A dropped frame leaves a gap in their numbers."""

    size: tuple[int, int]  # width and height, upright
    fps: float  # 0 if the file does not say
    numbers: np.ndarray = field(repr=False)  # of the frames that exist, rising from 0
    times: np.ndarray = field(repr=False)  # theirs, in seconds from the first; NaN without a rate
    fault: str = ""  # a sentence, if the file is cut off or damage has taken frames from it
    index: Any = field(default=None, repr=False)  # the decoder's own, to spare it a second pass

    @property
    def frames(self) -> int:
        """One past the last frame's number."""
        return int(self.numbers[-1]) + 1

    @property
    def gaps(self) -> list[list[int]]:
        """The first and last number of each run of dropped frames."""
        before = np.flatnonzero(np.diff(self.numbers) > 1)
        return np.c_[self.numbers[before] + 1, self.numbers[before + 1] - 1].tolist()

    def time_of(self, numbers: ArrayLike) -> np.ndarray:
        """Seconds from the first frame. Numbers in a gap or past an end get even times."""
        wanted = np.asarray(numbers, float)
        beyond = wanted - wanted.clip(0, self.frames - 1)
        # Only the span that is wanted, so that asking for one frame is quick.
        ends = [wanted.min(initial=self.frames), wanted.max(initial=0)]
        first, last = np.searchsorted(self.numbers, np.ceil(ends).astype(int))
        span = slice(max(0, min(first, last) - 1), last + 1)
        within = np.interp(wanted, self.numbers[span], self.times[span])
        return within + beyond / (self.fps or np.nan)


def cut_off(path: Path, last: int) -> str:
    """The `fault` of a file that ends early, with the frame numbered `last`."""
    return f"{path} is cut off after frame {last}. Copy or download it again."


def check_length(path: Path, frames: float) -> None:
    """Refuse a video that is past the limit on frames."""
    if frames > MAX_FRAMES:
        raise InputError(f"{path} spans over {MAX_FRAMES:,} frames. Cut it into parts.")


def _is_cadence(periods: np.ndarray) -> bool:
    """Whether double steps recur evenly, as when 25 frames a second are stored in slots of 1/30."""
    doubles = np.flatnonzero(periods == 2)
    if len(doubles) < max(2, len(periods) / 8):
        return False
    runs = np.diff(doubles)
    usual, ends = np.median(runs), max(doubles[0], len(periods) - doubles[-1])
    return bool(np.mean(abs(runs - usual) <= 2) >= 0.9 and ends <= usual + 2)


def _dropped(steps: np.ndarray, stated: float) -> np.ndarray:
    """How many frames are missing in each step from one timestamp to the next."""
    period = np.quantile(steps[steps > 0], 0.5, method="lower")
    period = steps[abs(steps / period - 1) < 0.5].mean()
    ratios = steps * stated if abs(period * stated - 1) < 0.01 else steps / period
    whole = np.where((ratios > 1) & (ratios < 2 - _SLACK), 1, ratios.round())
    if np.mean(abs(ratios - whole) > _SLACK) > 0.1 or _is_cadence(whole):
        # The camera has no steady beat, so only a step far over its longer ones is a gap.
        gaps = steps > 2.2 * np.quantile(steps[steps > 0], 0.9, method="lower")
        whole = np.where(gaps, (steps / steps[~gaps].mean()).round(), 1)
    # A median leaves a lasting delay as it is, and removes one that is made up at once.
    delay = median_filter(np.r_[0, np.cumsum(whole - 1)], 2 * _CATCHING_UP + 1, mode="nearest")
    return np.minimum(np.diff(delay), whole - 1).clip(0)


def number_frames(times: np.ndarray, stated: float, tick: float) -> tuple[np.ndarray, float]:
    """The numbers of the frames at sorted `times`, and their rate.

    Args:
        times: In seconds, from 0.
        stated: The rate in the file's header, or 0. It is used only if the times bear it out.
        tick: The seconds to which the times are rounded.

    Example:
        >>> number_frames(np.array([0, 0.1, 0.2, 0.5, 0.6]), 200, 0.001)
        (array([0, 1, 2, 5, 6]), 10.0)
    """
    numbers = np.arange(len(times))
    if not times[-1]:
        return numbers, stated
    if not np.array_equal((times * stated).round(), numbers):
        numbers[1:] += np.cumsum(_dropped(np.diff(times), stated)).astype(int)
    fits = stated and abs(numbers[-1] / stated - times[-1]) <= min(tick, 0.5 / stated)
    return numbers, stated if fits else round(float(numbers[-1] / times[-1]), 6)
