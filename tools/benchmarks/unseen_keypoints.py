"""After adapting to Buffy, which shows almost no legs: are they invented there, or lost on LSP?"""

import argparse
import statistics
from pathlib import Path

import numpy as np

from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.apis.boxes import BoxOptions
from mmpose_sfda.apis.inference import run_model
from mmpose_sfda.apis.labels import pck, read_labelled
from mmpose_sfda.visualization.tables import markdown_table


def figures(data: Path, checkpoint: Path) -> list[float]:
    """PCK on LSP of the legs and of the rest, and the confidence in knees and ankles on Buffy."""
    model = Predictor(data / "source_model/config.py", checkpoint)
    lsp, buffy = (
        read_labelled(data / n / "val.json", model, BoxOptions()) for n in ("lsp", "buffy")
    )
    legs = np.array([name.endswith(("knee", "ankle")) for name in model.names])
    each = np.array(pck(model, lsp)["keypoints"])
    return [
        each[legs].mean(),
        each[~legs].mean(),
        100 * run_model(model, buffy).keypoints[:, legs, 2].mean(),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("checkpoints", type=Path, nargs="+", help="of runs on Buffy")
    args = parser.parse_args()
    rows = []
    for name, paths in dict(
        source=[args.data / "source_model/model.pth"], adapted=args.checkpoints
    ).items():
        columns = zip(*(figures(args.data, path) for path in paths))
        rows.append([name, *(f"{statistics.fmean(column):.1f}" for column in columns)])
    print(
        markdown_table(
            ["Model", "LSP, legs", "LSP, the rest", "Buffy, confidence in legs (%)"], rows
        )
    )


if __name__ == "__main__":
    main()
