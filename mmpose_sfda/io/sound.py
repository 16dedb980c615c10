"""The sound of a video."""

from pathlib import Path

import av
import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.packets import opened

SOUND_RATE = 8000  # samples a second
_SECONDS = 180


def read_sound(path: Path) -> np.ndarray | None:
    """The first three minutes in one channel, from the moment of the video's first frame.

    Returns:
        None if the file has no sound, or it cannot be decoded.

    Example:
        >>> len(read_sound(Path("two_seconds.mp4"))) / SOUND_RATE
        2.0
    """
    sound, end = np.zeros(_SECONDS * SOUND_RATE, np.float32), 0
    try:
        with opened(path) as (container, video):
            if not container.streams.audio or not container.streams.audio[0].codec_context:
                return None
            start = float((video.start_time or 0) * (video.time_base or 0))
            resampler = av.AudioResampler("flt", "mono", SOUND_RATE)
            for frame in (
                part for f in container.decode(audio=0) for part in resampler.resample(f)
            ):
                stated = end if frame.time is None else round((frame.time - start) * SOUND_RATE)
                # Timestamps are rounded, so only a real gap moves the samples.
                place = stated if not end or abs(stated - end) > SOUND_RATE / 100 else end
                if place >= len(sound):
                    break
                samples = frame.to_ndarray()[0, max(0, -place) : len(sound) - place]
                end = max(0, place) + len(samples)
                sound[end - len(samples) : end] = samples
    except InputError, ValueError:
        return None
    return sound[:end] if sound.any() else None
