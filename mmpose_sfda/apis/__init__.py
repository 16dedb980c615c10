"""What the command line and Python users call: one function a command."""

from mmpose_sfda.apis.browsing import browse
from mmpose_sfda.apis.conversion import convert_voxelpose
from mmpose_sfda.apis.demos import demo
from mmpose_sfda.apis.exports import export
from mmpose_sfda.apis.running import shipped_config

__all__ = ["browse", "convert_voxelpose", "demo", "export", "shipped_config"]
