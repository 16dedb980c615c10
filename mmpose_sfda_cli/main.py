"""Argument parsing only. Each command is the function of its name in `mmpose_sfda.apis`."""

import argparse
import warnings
from collections.abc import Sequence


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError("use a whole number from 0 to 4294967295")
    return int(text)


def parser() -> argparse.ArgumentParser:
    """The parser of every command."""
    root = argparse.ArgumentParser(
        prog="mmpose-sfda", description="Adapt MMPose models to new footage without labels."
    )
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=text)

    demo = command("demo", "Train and adapt a small model on rendered animals.")
    demo.add_argument("--out", metavar="DIR", help="a new folder (default: work_dirs/demo)")
    demo.add_argument("--seed", type=_seed, default=0)

    export = command("export", "Write a run's teacher as a plain MMPose checkpoint and config.")
    export.add_argument("run_config", help="run_config.py in the run's folder")
    export.add_argument("checkpoint", help="one of the run's checkpoints")
    export.add_argument("--out", metavar="DIR", required=True, help="a new folder")
    return root


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command that `argv` names."""
    args = parser().parse_args(argv)
    warnings.filterwarnings("ignore", module=r"mm(engine|cv|det|pose)\.|torch\.")
    from mmpose_sfda import apis
    from mmpose_sfda.apis.scripts import errors_in_one_line

    with errors_in_one_line():
        if args.command == "demo":
            result = apis.demo(args.out, args.seed)
            print(
                f"PCK@0.05 on the source domain: {result['source']:.1f}\n"
                f"PCK@0.05 on the target domain: {result['before']:.1f} before, "
                f"{result['after']:.1f} after ({result['after'] - result['before']:+.1f})\n"
                f"Picture: {result['picture']}"
            )
        else:
            print(
                "Wrote {} and {}".format(*apis.export(args.run_config, args.checkpoint, args.out))
            )
