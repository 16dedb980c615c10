"""Videos whose every frame shows its own number, written by PyAV directly."""

from fractions import Fraction

import av
import cv2
import numpy as np

SCENE = cv2.resize(np.random.default_rng(0).integers(0, 255, (16, 120, 3), np.uint8), (480, 64))


def picture(number):
    """A moving scene under a row of the number's bits."""
    image = SCENE[:, number : number + 128].copy()
    image[:16] = np.repeat([255 * (number >> bit & 1) for bit in range(8)], 16)[:, None]
    return image


def number_in(image):
    return sum(int(image[4:12, 16 * b + 4 : 16 * b + 12].mean() > 128) << b for b in range(8))


def film(path, numbers, codec="libx264", rate=25, stamps=None, tick=None, turn=None, **muxing):
    """`stamps` count `tick`s, and are the `numbers` by default."""
    tick = tick or 1 / Fraction(rate)
    with av.open(path, "w", muxing.pop("format", None), muxing) as container:
        options = dict(g="10", qmax="4") | ({} if codec in ("mjpeg", "wmv2") else dict(bf="2"))
        stream = container.add_stream(codec, rate, options, width=128, height=64, time_base=tick)
        stream.codec_context.pix_fmt = dict(mjpeg="yuvj420p", gif="rgb8", apng="rgb24").get(
            codec, "yuv420p"
        )
        if turn:
            stream.set_display_rotation(*turn)
        for number, stamp in zip(numbers, numbers if stamps is None else stamps):
            frame = av.VideoFrame.from_ndarray(picture(number), "bgr24")
            frame.pts, frame.time_base = int(stamp), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def damage(path):
    """Zeros over a tenth of the file, in its middle."""
    data = bytearray(path.read_bytes())
    start, length = len(data) * 45 // 100, len(data) // 10
    data[start : start + length] = bytes(length)
    path.write_bytes(data)
    return path
