"""How well each of the guard's figures tracks PCK, over the finished runs of real_images.py."""

import argparse
from pathlib import Path

import numpy as np
from mmengine.registry import init_default_scope
from mmpose.registry import DATASETS
from scipy.stats import spearmanr

from mmpose_sfda.adaptation.health import Health, objection
from mmpose_sfda.adaptation.pool import Pool
from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.adaptation.probe import Probe
from mmpose_sfda.adaptation.voting import Voting
from mmpose_sfda.io.files import read_json
from mmpose_sfda.io.sampling import evenly
from mmpose_sfda.io.weights import last_checkpoint
from mmpose_sfda.visualization.tables import markdown_table

from shifts import target_folder


def changes(data: Path, runs: Path, samples: int) -> list[list[float]]:
    """For each run on one target: the change in PCK and in each figure, and whether it passes."""
    config, folder = (
        data / "source_model/config.py",
        target_folder(runs.name, data, runs.parent / "data"),
    )
    source = Predictor(config, data / "source_model/model.pth")
    boxes: dict[str, object] = dict(type="CocoBoxDataset", ann_file=str(folder / "val.json"))
    boxes.update(metainfo=source.source.metainfo, pipeline=source.source.pipeline)
    dataset = DATASETS.build(dict(type="UnlabelledDataset", dataset=boxes, context=1.5))
    pool = Pool(source, source.reported, dataset, evenly(np.arange(len(dataset)), samples))
    probe, reference = Probe(pool), Voting()(pool).keypoints
    before, rows = probe.health(source.reported, reference), []
    for record in sorted(runs.glob("*/metrics.json")):
        gain = read_json(record)["PCK"] - read_json(runs / "source/metrics.json")["PCK"]
        if gain and (checkpoint := last_checkpoint(record.parent)):
            after = probe.health(Predictor(config, checkpoint).reported, reference)
            steadier = after.steadiness - before.steadiness
            rows.append([gain, *np.subtract(after, before), steadier, not objection(after, before)])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("work_dirs/real_images"))
    parser.add_argument("--samples", type=int, default=64)
    args = parser.parse_args()
    init_default_scope("mmpose")
    targets = sorted(
        each.parent for each in args.out.glob("*/source") if each.parent.name != "noise"
    )
    table = np.array([row for runs in targets for row in changes(args.data, runs, args.samples)])
    gain, passes = table[:, 0], table[:, -1] > 0
    names = [*Health._fields, "steadiness"]
    rows = [[name, f"{spearmanr(gain, column)[0]:.2f}"] for name, column in zip(names, table.T[1:])]
    print(
        markdown_table(
            ["Change in", f"Rank correlation with the change in PCK, {len(gain)} runs"], rows
        )
    )
    for name, chosen in dict(harmed=gain < -0.5, gained=gain > 2).items():
        print(f"Of {chosen.sum()} runs that {name}, the guard passes {passes[chosen].sum()}.")
    print(f"The worst run that it passes changes PCK by {gain[passes].min():+.1f}.")


if __name__ == "__main__":
    main()
