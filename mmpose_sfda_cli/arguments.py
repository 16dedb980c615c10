"""The command line's options. Each has the name of its function's parameter."""

import argparse
import re
from functools import partial
from typing import Any

from mmpose_sfda_cli.exporting import add_export
from mmpose_sfda_cli.first_model import add_suggest, add_train


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError("use a whole number from 0 to 4294967295")
    return int(text)


def _size(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"([1-9][0-9]{0,5})[xX,]([1-9][0-9]{0,5})", text)):
        raise argparse.ArgumentTypeError("use WIDTHxHEIGHT, such as 1920x1080")
    return int(found[1]), int(found[2])


def _named_path(text: str) -> tuple[str, str]:
    if not (found := re.fullmatch("(.+?)=(.+)", text)):
        raise argparse.ArgumentTypeError("use NAME=PATH")
    return found[1], found[2]


def _named_offset(text: str) -> tuple[str, int]:
    if not (found := re.fullmatch("(.+)=([+-]?[0-9]{1,7})", text)):
        raise argparse.ArgumentTypeError("use NAME=FRAMES, with a whole number")
    return found[1], int(found[2])


def _setting(text: str) -> str:
    if not re.match(r"[^=\s]+=", text):
        raise argparse.ArgumentTypeError("use KEY=VALUE")
    return text


def _command(commands: Any, name: str, text: str, function: str = "") -> argparse.ArgumentParser:
    made = commands.add_parser(name, help=text, description=text)
    made.set_defaults(function=function or name)
    made.add_argument(
        "--plugin", action="append", metavar="FILE", help="run this Python file of yours first"
    )
    return made


def _add_boxes(command: argparse.ArgumentParser) -> Any:
    group = command.add_argument_group(
        "boxes",
        "A COCO input keeps its own, and --model brings its usual source. Otherwise an image is "
        "whole, and a video needs a choice.",
    )
    either = group.add_mutually_exclusive_group()
    either.add_argument(
        "--boxes",
        metavar="FILE|whole|follow|X,Y,W,H",
        help="COCO annotations or results; the frame; from each last pose; or one for all frames",
    )
    either.add_argument(
        "--detector", nargs=2, metavar=("CONFIG", "CHECKPOINT"), help="an MMDetection model"
    )
    group.add_argument(
        "--category",
        dest="categories",
        action="append",
        metavar="NAME",
        help="which of several to take, by name or id (default: person); may be repeated",
    )
    group.add_argument(
        "--min-score", type=float, default=0.3, metavar="S", help="of a box (default: 0.3)"
    )
    command.add_argument(
        "--device", metavar="D", help="cpu, cuda:N or mps (default: a CUDA GPU, if any)"
    )
    return group


def _add_footage(command: argparse.ArgumentParser) -> None:
    command.usage = "%(prog)s (--model NAME|DIR | CONFIG CHECKPOINT) INPUT... --out DIR [options]"
    command.set_defaults(settle=partial(_settle_model, command))
    add = command.add_argument
    add("config", nargs="?", help="a model's config: a file, or mmpose::PATH")
    add("checkpoint", nargs="?", help="its weights: a file or a URL")
    add("inputs", nargs="*", metavar="input", help="folders, images, videos and COCO files")
    add(
        "--model",
        metavar="NAME|DIR",
        help="in place of those two: human, body26, wholebody, hand, face, animal, rtmo or another "
        "of MMPose's names; or a folder that `adapt` or `train` wrote",
    )
    add("--out", metavar="DIR", required=True, help="a new folder")
    add = command.add_argument_group("results for each video").add_argument
    add("--csv", action="store_true", help="DeepLabCut's table, as text")
    add("--h5", action="store_true", help="DeepLabCut's table, as HDF5")
    add("--slp", action="store_true", help="a SLEAP project")
    add("--video", action="store_true", help="an overlay")
    add("--no-smooth", dest="smooth", action="store_false", help="do not steady the tracks")
    add = _add_boxes(command).add_argument
    add(
        "--first-box",
        action="append",
        metavar="X,Y,W,H|FILE",
        help="where to begin to follow a body (default: search for it); may be repeated",
    )
    add("--bodies", type=int, metavar="N", help="how many to search for and follow (default: 1)")
    add(
        "--detect-every",
        type=int,
        metavar="N",
        help="the most frames from one detection to the next (default: those of 0.2 s)",
    )


def _settle_model(command: argparse.ArgumentParser, options: dict[str, Any]) -> None:
    """With --model, every positional argument is an input."""
    if options["model"] is not None:
        first = [options["config"], options["checkpoint"]]
        if first[0] and first[0].endswith(".py"):
            command.error("give either --model, or a config and a checkpoint")
        inputs = [each for each in (*first, *options["inputs"]) if each is not None]
        options.update(config=None, checkpoint=None, inputs=inputs)
    if not options["inputs"]:
        command.error(
            "give --model NAME|DIR or else a config and a checkpoint, and then the inputs"
        )


def _add_training(command: argparse.ArgumentParser, minutes: int) -> Any:
    group = command.add_argument_group("training")
    length = group.add_mutually_exclusive_group()
    length.add_argument(
        "--minutes", type=float, metavar="M", help=f"time to train (default: {minutes})"
    )
    length.add_argument("--iters", type=int, metavar="N", help="or the number of steps")
    group.add_argument("--seed", type=_seed, default=0, metavar="S")
    group.add_argument("--resume", action="store_true", help="continue the run in --out")
    return group


def _add_cameras(command: Any) -> None:
    add = command.add_argument
    add("--units", choices=["mm", "cm", "m", "in"], help="the calibration's")
    add(
        "--up",
        choices=["x", "y", "z", "-x", "-y", "-z"],
        help="its axis that points up, as --up=-y",
    )
    add(
        "--image-size",
        type=_size,
        metavar="WxH",
        help="of the calibrated images, if no file says",
    )
    add(
        "--offset",
        dest="offsets",
        type=_named_offset,
        action="append",
        metavar="NAME=FRAMES",
        help="this camera shows each moment so much later (default: found from the poses)",
    )
    add(
        "--camera",
        dest="cameras",
        type=_named_path,
        action="append",
        metavar="NAME=PATH",
        help="this camera's input",
    )


def _add_rig(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "calibration",
        help="of `rig calibrate`, Pose2Sim, Anipose, OpenCV, Qualisys, Vicon and others",
    )
    _add_recording(command)


def _add_calibrate(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--out", metavar="DIR", required=True, help="a new folder")
    add(
        "--height",
        type=float,
        metavar="METRES",
        help="of the typical person in view, or another body's length (default: 1.7 for people)",
    )
    add("--intrinsics", metavar="FILE", help="a calibration whose lenses are kept")
    add("--calibration", metavar="FILE", help="one to start from, and mend")
    _add_recording(command)


def _add_recording(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "source",
        nargs="?",
        metavar="input",
        help="a folder with a video, images or 2D poses for each camera",
    )
    add("--fps", type=float, help="default: the videos'")
    _add_cameras(command)
    add(
        "--keypoints",
        metavar="LAYOUT",
        help="of 2D poses with no names: coco, halpe26, body25, body25b... or a metainfo file",
    )
    add(
        "--pose2d",
        nargs=2,
        metavar=("CONFIG", "CHECKPOINT"),
        help="a top-down model, for videos and images",
    )
    _add_boxes(command)


def parser() -> argparse.ArgumentParser:
    """The parser of every command."""
    root = argparse.ArgumentParser(
        prog="mmpose-sfda", description="Adapt MMPose models to new footage without labels."
    )
    commands = root.add_subparsers(required=True, metavar="COMMAND")

    adapt = _command(commands, "adapt", "Adapt a model to your footage, without labels.")
    _add_footage(adapt)
    add = _add_training(adapt, minutes=10).add_argument
    add(
        "--recipe",
        default="default",
        metavar="NAME|FILE",
        help="default, votes, maps, mean-teacher or a config",
    )
    add(
        "--cfg-options", nargs="+", type=_setting, metavar="KEY=VALUE", help="changes to the recipe"
    )
    add("--labelled", metavar="LABELS", help="labels that join the training")
    add("--val", metavar="LABELS", help="labels that are only reported on")
    group = adapt.add_argument_group("rig", "Where the inputs are a rig's, one for each camera.")
    group.add_argument("--calibration", metavar="FILE", help="learn from reprojected 3D poses")
    _add_cameras(group)
    _add_footage(_command(commands, "predict", "Find the poses in your footage."))

    add_train(first := _command(commands, "train", "Train a first model on labelled frames."))
    _add_training(first, minutes=10).add_argument(
        "--cfg-options", nargs="+", type=_setting, metavar="KEY=VALUE", help="changes to the recipe"
    )
    add_suggest(_command(commands, "suggest", "Choose the frames most worth labelling."))

    text = "Work with several cameras."
    rig = commands.add_parser("rig", help=text, description=text)
    rigs = rig.add_subparsers(required=True, metavar="COMMAND")
    text = "Find the cameras and their time offsets from the people in view."
    _add_calibrate(_command(rigs, "calibrate", text, "rig_calibrate"))
    check = _command(rigs, "check", "Draw a rig, and name what is wrong with it.", "rig_check")
    check.add_argument("--out", metavar="DIR", help="a new folder (default: work_dirs/rig_check)")
    check.add_argument(
        "--height", type=float, metavar="METRES", help="the people's, to check the scale by"
    )
    _add_rig(check)
    train = _command(rigs, "train", "Train a 3D model for a rig, without labels.", "rig_train")
    train.add_argument("--out", metavar="DIR", required=True, help="a new folder")
    _add_rig(train)
    _add_training(train, minutes=5)
    poses = _command(rigs, "predict", "Get 3D poses from a rig.", "rig_predict")
    poses.add_argument("--model", metavar="DIR", help="of `rig train` (default: geometry alone)")
    poses.add_argument("--out", metavar="DIR", required=True, help="a new folder")
    poses.add_argument(
        "--per-frame",
        action="store_true",
        help="place each joint from its own frame alone (default: fit each body's whole track)",
    )
    poses.add_argument(
        "--smooth",
        type=float,
        default=0,
        metavar="FRAMES",
        help="the sigma of further smoothing over time (default: 0, off)",
    )
    poses.add_argument(
        "--video",
        action=argparse.BooleanOptionalAction,
        help="an overlay (default: if there is footage)",
    )
    _add_rig(poses)

    demo = _command(commands, "demo", "Train and adapt a small model on rendered animals.")
    demo.add_argument("--out", metavar="DIR", help="a new folder (default: work_dirs/demo)")
    demo.add_argument("--seed", type=_seed, default=0)

    text = "Write a run's teacher as a plain MMPose model, or any model as ONNX."
    add_export(_command(commands, "export", text))
    return root
