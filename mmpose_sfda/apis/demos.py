"""The whole method on rendered animals, with nothing to download."""

from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import torch
from mmengine.runner import Runner

from mmpose_sfda.apis.exports import export
from mmpose_sfda.apis.isolation import isolated
from mmpose_sfda.apis.running import quiet_runner, shipped_config
from mmpose_sfda.io.images import read_image, write_image
from mmpose_sfda.io.results import mark_results, new_folder, unused_folder, write_summary
from mmpose_sfda.skeletons.animals import ANIMAL18
from mmpose_sfda.synthetic.bodies import QUADRUPED
from mmpose_sfda.synthetic.coco import write_coco
from mmpose_sfda.synthetic.render import FIELD, STUDIO
from mmpose_sfda.visualization.overlays import overlay, sheet

_SHOWN = 6


class DemoSummary(TypedDict):
    """PCK on the `source`, and on the target `before` and `after`; and the `picture`'s path."""

    source: float
    before: float
    after: float
    picture: str


def render_domains(root: Path, seed: int, count: int) -> None:
    """Write a labelled source domain and an unlabelled target domain, each with a val set."""
    rng = np.random.default_rng(seed)
    for name, look, size, labelled in [
        ("source/train", STUDIO, count, True),
        ("source/val", STUDIO, max(_SHOWN, count // 4), True),
        ("target/unlabelled", FIELD, count // 2, False),
        ("target/val", FIELD, max(_SHOWN, count // 4), True),
    ]:
        write_coco(root / f"{name}.json", QUADRUPED, ANIMAL18, look, size, rng, labelled)


def _report(runner: Runner) -> tuple[float, list[np.ndarray]]:
    """The model's PCK on the test set, and its poses on the first few images."""
    pck = runner.test()["PCK"]
    loader = runner.test_dataloader
    with torch.no_grad():
        samples = runner.model.test_step(next(iter(loader)))[:_SHOWN]
    return pck, [
        overlay(
            read_image(sample.img_path),
            sample.pred_instances.keypoints[0],
            loader.dataset.metainfo,
            height=180,
        )
        for sample in samples
    ]


@isolated()
def demo(
    out: str | Path | None = None,
    seed: int = 0,
    images: int = 1200,
    options: dict[str, Any] | None = None,
) -> DemoSummary:
    """Render two domains, train on one, adapt to the other, and export the result.

    Args:
        out: A new folder. Default: `work_dirs/demo`, numbered if that exists.
        seed: For the images and both runs.
        images: The size of the source's training set; the other sets follow from it.
        options: Overrides for both configs, as `--cfg-options` takes them.

    Example:
        >>> demo("my_demo")["after"]
    """
    folder = mark_results(new_folder(out or unused_folder("demo")))
    print(f"Rendering two domains of animals into {folder / 'data'}", flush=True)
    render_domains(folder / "data", seed, images)
    options = {"randomness.seed": seed, **(options or {})}

    print("Training a source model on the labelled studio images", flush=True)
    stage = {"data_root": str(folder / "data/source"), **options}
    with quiet_runner(
        shipped_config("demo/source.py"), folder / "source", stage, "source"
    ) as runner:
        runner.train()
        source, on_source = _report(runner)
        checkpoint = runner.message_hub.get_info("last_ckpt")

    print("Adapting it to the field images, without labels", flush=True)
    stage = {"data_root": str(folder / "data/target"), "model.source_checkpoint": checkpoint}
    config = shipped_config("demo/default.py")
    with quiet_runner(config, folder / "adapt", stage | options, "adaptation") as runner:
        runner.load_checkpoint(checkpoint)
        before, unadapted = _report(runner)
        runner.train()
        after, adapted = _report(runner)
        export(
            folder / "adapt/run_config.py",
            runner.message_hub.get_info("last_ckpt"),
            folder / "model",
        )

    picture = folder / "before_after.png"
    rows = {
        f"Source domain (synthetic): PCK {source:.1f}": on_source,
        f"Target domain (synthetic), before: PCK {before:.1f}": unadapted,
        f"Target domain, after adapting with no labels: PCK {after:.1f}": adapted,
    }
    write_image(picture, sheet(rows))
    summary = DemoSummary(source=source, before=before, after=after, picture=str(picture))
    write_summary(folder, dict(seed=seed, **summary))
    return summary
