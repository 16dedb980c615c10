"""Test from a config file, with the flags of MMPose's script of this name."""

from mmpose_sfda.apis.scripts import run_mmpose_script

if __name__ == "__main__":
    run_mmpose_script("test")
