"""The delay between two recordings of one sound."""

import numpy as np
from scipy import fft

_CLEAR = 2.0  # how many times higher than any other the right peak stands
_ECHOES = 0.1  # seconds round a peak, in which others are its echoes
_FEWEST_SECONDS = 0.5


def delay_of(sound: np.ndarray, reference: np.ndarray, rate: int) -> float | None:
    """How many seconds later `sound` has what `reference` has; None if they share nothing clear.

    It is the peak of their cross-correlation under the phase transform (GCC-PHAT), which gives all
    pitches one weight, so that neither a hum nor a microphone's colour decides.

    Example:
        >>> noise = np.random.default_rng(0).normal(size=16000)
        >>> delay_of(noise, noise[2000:], 8000)
        0.25
    """
    if min(len(sound), len(reference)) < _FEWEST_SECONDS * rate:
        return None
    size = fft.next_fast_len(len(sound) + len(reference), real=True)
    first, second = (fft.rfft(_faded(each, rate), size) for each in (sound, reference))
    cross = first * second.conj()
    power = np.abs(cross)
    # A floor keeps out the pitches that hold nothing but a codec's noise.
    heights = np.abs(fft.irfft(cross / (power + 0.1 * np.median(power) + 1e-20), size))
    heights = np.roll(heights, len(reference))
    peak, near = int(heights.argmax()), round(_ECHOES * rate)
    others = np.r_[heights[: max(0, peak - near)], heights[peak + near :]]
    return (peak - len(reference)) / rate if heights[peak] > _CLEAR * others.max() else None


def _faded(sound: np.ndarray, rate: int) -> np.ndarray:
    """With soft ends. Two abrupt starts would match each other."""
    from_end = np.minimum(np.arange(len(sound)), np.arange(len(sound))[::-1])
    return (
        sound
        * np.sin(np.pi / 2 * (from_end / (_ECHOES * rate)).clip(max=1)).astype(sound.dtype) ** 2
    )
