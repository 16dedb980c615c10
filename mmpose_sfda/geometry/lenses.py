"""OpenCV's two lens models, on (..., N) coordinates at depth 1 and (..., 8) distortion terms."""

import math

import torch
from torch import Tensor

_STEPS, _CLOSE = 12, 1e-6


def _pinhole(x: Tensor, y: Tensor, terms: Tensor) -> tuple[Tensor, Tensor]:
    k1, k2, p1, p2, k3, k4, k5, k6 = terms[..., None].unbind(-2)
    r2 = (x * x + y * y).clamp(max=1e6)  # so that r2 ** 3 stays finite
    radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
    gain = radial + 2 * p1 * y + 2 * p2 * x
    return x * gain + p2 * r2, y * gain + p1 * r2


def _bent(angle: Tensor, terms: Tensor) -> Tensor:
    """A fisheye's image radius for a ray at `angle` to its axis."""
    k1, k2, k3, k4 = terms[..., :4, None].unbind(-2)
    a2 = angle * angle
    return angle * (1 + a2 * (k1 + a2 * (k2 + a2 * (k3 + a2 * k4))))


def _radius(x: Tensor, y: Tensor) -> Tensor:
    return (x * x + y * y).clamp(min=1e-16).sqrt()


def _may_hold(condition: Tensor) -> bool:
    """Whether it holds anywhere. A GPU is not asked: the wait costs more than it saves."""
    return not condition.is_cpu or bool(condition.any())


def distort(x: Tensor, y: Tensor, terms: Tensor, fisheye: Tensor) -> tuple[Tensor, Tensor]:
    """Where the lens puts each point."""
    u, v = _pinhole(x, y, terms)
    if _may_hold(fisheye):
        gain = _bent(_radius(x, y).atan(), terms) / _radius(x, y)
        u, v = torch.where(fisheye > 0, x * gain, u), torch.where(fisheye > 0, y * gain, v)
    return u, v


def undistort(u: Tensor, v: Tensor, terms: Tensor, fisheye: Tensor) -> tuple[Tensor, Tensor]:
    """The inverse of `distort`; NaN where the lens model puts no point."""
    x, y = u, v
    for _ in range(_STEPS):
        # Newton's step along the radius; across it, the lens changes little.
        a, b = _pinhole(x, y, terms)
        if not _may_hold(_radius(a - u, b - v) > _CLOSE):
            break
        (c, d), radius = _pinhole(1.01 * x, 1.01 * y, terms), _radius(x, y)
        slope = ((_radius(c, d) - _radius(a, b)) / (0.01 * radius)).clamp(min=0.1)
        gain = (_radius(a, b) / radius).clamp(min=0.1)
        along = ((u - a) * x + (v - b) * y) / radius**2 * (1 / slope - 1 / gain)
        x, y = x + (u - a) / gain + along * x, y + (v - b) / gain + along * y
    if _may_hold(fisheye):
        radius = angle = _radius(u, v)
        for _ in range(_STEPS):
            slope = (_bent(angle + 1e-3, terms) - _bent(angle, terms)) / 1e-3
            angle = (angle + (radius - _bent(angle, terms)) / slope).clamp(0, 0.499 * math.pi)
        gain = angle.tan() / radius
        x, y = torch.where(fisheye > 0, u * gain, x), torch.where(fisheye > 0, v * gain, y)
    a, b = distort(x, y, terms, fisheye)
    found = _radius(a - u, b - v) < 1e-3
    return x.where(found, torch.nan), y.where(found, torch.nan)
