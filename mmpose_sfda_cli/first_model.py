"""The options of `train` and `suggest`, and what they print when they are done."""

import argparse
import os
import shlex
from collections.abc import Iterator
from typing import Any


def add_train(command: argparse.ArgumentParser) -> None:
    """The options of `train`, beside those of any training."""
    add = command.add_argument
    add(
        "labels",
        nargs="+",
        help="projects or files of DeepLabCut, SLEAP, Lightning Pose, COCO or `suggest`",
    )
    add("--out", metavar="DIR", required=True, help="a new folder, which --model then takes")
    add("--footage", nargs="+", metavar="INPUT", help="videos or images with no labels to adapt to")
    either = command.add_mutually_exclusive_group().add_argument
    either("--val", nargs="+", metavar="LABELS", help="labels that are only reported on")
    either(
        "--hold-out",
        type=float,
        default=0.1,
        metavar="SHARE",
        help="or the share of the labelled frames that are (default: 0.1)",
    )
    add(
        "--backbone",
        default="resnet18",
        metavar="NAME|FILE",
        help="resnet18 (the default), resnet34, resnet50, resnet101, or a file of such weights",
    )
    add("--input-size", type=int, metavar="PIXELS", help="of a crop (default: by the bodies' size)")
    add("--device", metavar="D", help="cpu, cuda:N or mps (default: a CUDA GPU, if any)")


def add_suggest(command: argparse.ArgumentParser) -> None:
    """The options of `suggest`."""
    add = command.add_argument
    add("results", help="the folder that `predict` or `adapt` wrote")
    add("--count", type=int, default=20, metavar="N", help="how many frames (default: 20)")
    add("--out", metavar="DIR", required=True, help="a new folder")


def train_message(result: dict[str, Any], options: dict[str, Any]) -> Iterator[str]:
    """What `train` prints."""
    pairs = ", ".join(" and ".join(pair) for pair in result["flip_pairs"])
    yield f"Trained for {result['steps']} steps. " + (
        f"In a mirror these swap: {pairs}." if pairs else "No picture was mirrored."
    )
    if footage := result["footage"]:
        yield f"Footage: {footage['verdict']}"
        if before := footage.get("held_out_before"):
            yield f"Before the footage, the held-out error was {before['error']:.1f} px."
    if tested := result["held_out"]:
        yield (
            f"Error on {len(tested['frames'])} held-out frame(s): {tested['error']:.1f} px on "
            f"average, and a median of {tested['median']:.1f}. A body is about "
            f"{result['body_size']:.0f} px long."
        )
        if tested["found"] < 1:
            yield f"It found {tested['found']:.0%} of the bodies. Train longer, or label more."
        yield f"Picture: {os.path.join(options['out'], 'held_out.png')}"
    else:
        yield "No frame was held out, so the model's error is not known."
    folder = shlex.quote(options["out"])
    yield f"To use it, give `predict` the option --model {folder}"


def suggest_message(result: dict[str, Any], options: dict[str, Any]) -> Iterator[str]:
    """What `suggest` prints."""
    yield from list(result["skipped"].values())[:5]
    yield (
        f"Chose {len(result['frames'])} of {result['frames_in_results']} frames. They are "
        f"model-labelled, as {os.path.join(options['out'], 'suggested.png')} shows."
    )
    for tool, name in result["projects"].items():
        yield f"To correct them in {tool}, open {os.path.join(options['out'], name)}"
    if "SLEAP" not in result["projects"]:
        yield "SLEAP's file needs sleap-io: pip install 'mmpose-sfda[hdf5]'."
    yield f"Then give `train` the folder {shlex.quote(options['out'])} beside your other labels."
