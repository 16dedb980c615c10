"""The options of `export`."""

import argparse


def add_export(command: argparse.ArgumentParser) -> None:
    """Give `command` its arguments."""
    add = command.add_argument
    add("run_config", help="run_config.py in the run's folder or, with --onnx, any model's config")
    add("checkpoint", help="its weights: for a run, one of its checkpoints")
    add("--out", metavar="DIR", required=True, help="a new folder")
    add("--onnx", action="store_true", help="write model.onnx, which rtmlib loads, instead")
