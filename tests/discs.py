"""Videos of coloured discs, and a stand-in for a good model of them, which sees only its crops."""

import functools

import cv2
import numpy as np
import torch

from mmpose_sfda.geometry.views import Keypoints
from mmpose_sfda.io.videos import video_writer

RADIUS, RED, BLUE = 10, (40, 40, 250), (250, 60, 40)
FLOOR = cv2.resize(np.random.default_rng(1).integers(0, 110, (6, 8, 3), np.uint8), (200, 150))


def frame(*discs, floor=FLOOR):
    """Each disc is a middle and a colour."""
    image = floor.copy()
    for middle, colour in discs:
        cv2.circle(image, np.round(middle).astype(int).tolist(), RADIUS, colour, -1)
    return image


def save(path, frames):
    with video_writer(path, 25) as write:
        for image in frames:
            write(image)
    return path


def box(middle):
    return [float(middle[0] - RADIUS), float(middle[1] - RADIUS), 2 * RADIUS, 2 * RADIUS]


def bright(image):
    """1 where any channel is over 180. numpy's maximum along so short an axis is slow."""
    return np.uint8(functools.reduce(np.maximum, image.transpose(2, 0, 1)) > 180)


def see_discs(model, crops):
    """In place of `Predictor.predict`: a ring of keypoints on the disc nearest the middle."""
    count, side = len(model.names), crops.size[0]
    ring = np.exp(2j * np.pi * np.arange(count) / count).view(float).reshape(-1, 2)
    xy, scores = [], []
    for image in crops.images.permute(0, 2, 3, 1).numpy():
        _, _, facts, middles = cv2.connectedComponentsWithStats(bright(image))
        radii = np.sqrt(facts[1:, -1] / np.pi)
        best = np.linalg.norm(middles[1:] - side / 2, axis=1).argsort()[:1]
        radius, middle = (radii[best[0]], middles[1 + best[0]]) if len(best) else (0, side / 2)
        xy.append(middle + ring * (radius or 0.3 * side))
        scores.append([0.02 + 0.88 * min(1, radius / (0.3 * side))] * count)
    xy, scores = torch.tensor(np.array(xy)).float(), torch.tensor(scores).float()
    return crops.to_image(Keypoints(xy, scores, scores > 0))
