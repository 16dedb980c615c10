"""Convert released weights of VoxelPose (Microsoft's or MMPose 0.x's) or of Faster VoxelPose."""

import argparse
from pathlib import Path

from mmpose_sfda.apis import convert_voxelpose
from mmpose_sfda.apis.scripts import as_command

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("out", type=Path, help="a new .pth file")
    args = parser.parse_args()
    with as_command():
        convert_voxelpose(args.checkpoint, args.out)
