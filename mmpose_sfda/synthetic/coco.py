"""Rendered portraits, written as a COCO data set."""

from pathlib import Path
from typing import Any

import numpy as np

from mmpose_sfda.io.files import write_json
from mmpose_sfda.io.images import write_image
from mmpose_sfda.skeletons.layout import Layout
from mmpose_sfda.synthetic.bodies import Body
from mmpose_sfda.synthetic.render import Look, portrait


def write_coco(
    path: Path,
    body: Body,
    layout: Layout,
    look: Look,
    count: int,
    rng: np.random.Generator,
    labelled: bool = True,
    size: tuple[int, int] = (128, 96),
) -> None:
    """Write the file `path`, and its `count` images into `images/` beside it."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number in range(1, count + 1):
        image, xy = portrait(body, look, size, rng)
        name = f"{path.stem}_{number:05d}.jpg"
        write_image(path.parent / "images" / name, image)
        images.append(dict(id=number, file_name=name, width=size[0], height=size[1]))
        box = [*xy.min(axis=0), *np.ptp(xy, axis=0)]
        annotations.append(dict(id=number, image_id=number, category_id=1, bbox=box))
        if labelled:
            points = xy[body.indices(layout.keypoints)]
            annotations[-1]["keypoints"] = np.c_[points, np.full(len(points), 2)].ravel().tolist()
    category = dict(id=1, name=layout.name, keypoints=layout.keypoints)
    write_json(path, dict(images=images, annotations=annotations, categories=[category]))
