"""The entry point. Each command is the function of its name in `mmpose_sfda.apis`."""

import os
import sys
import warnings
from collections.abc import Sequence

from mmpose_sfda_cli.arguments import parser
from mmpose_sfda_cli.messages import MESSAGES


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command that `argv` names."""
    options = vars(parser().parse_args(argv))
    command = options.pop("function")
    if settle := options.pop("settle", None):
        settle(options)
    warnings.filterwarnings("ignore", module=r"mm(engine|cv|det|pose)\.|torch\.")
    warnings.simplefilter("ignore", SyntaxWarning)  # in mmdet, where nothing has compiled it yet
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # we name each damaged file ourselves
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    try:
        from mmpose_sfda import apis
        from mmpose_sfda.apis.scripts import as_command, parse_settings, run_plugin

        with as_command():
            for plugin in options.pop("plugin") or ():
                run_plugin(plugin)
            if "cfg_options" in options:
                options["cfg_options"] = parse_settings(options["cfg_options"] or ())
            result = getattr(apis, command)(**options)
    except KeyboardInterrupt:
        resume = " Add --resume to the same command to go on." if "resume" in options else ""
        print(f"\nStopped.{resume}", file=sys.stderr)
        sys.exit(130)
    print("\n".join(MESSAGES[command](result, options)))
    if command == "rig_check" and not result["passed"]:
        sys.exit(1)
