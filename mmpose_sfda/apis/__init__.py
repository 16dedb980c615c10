"""What the command line and Python users call: one function a command."""

from mmpose_sfda.apis.demos import demo
from mmpose_sfda.apis.exports import export
from mmpose_sfda.apis.running import shipped_config

__all__ = ["demo", "export", "shipped_config"]
