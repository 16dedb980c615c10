"""Draw a config's samples, views and labels, to check the data before a long run."""

import argparse
from pathlib import Path

from mmengine.config import DictAction

from mmpose_sfda.apis import browse
from mmpose_sfda.apis.scripts import as_command


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("--out", type=Path, help="a new folder (default: work_dirs/browse)")
    parser.add_argument("--count", type=int, default=8, help="samples of each data set")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cfg-options", nargs="+", action=DictAction, metavar="KEY=VALUE")
    with as_command():
        args = parser.parse_args()
        for path in browse(args.config, args.out, args.count, args.seed, args.cfg_options):
            print(path)


if __name__ == "__main__":
    main()
