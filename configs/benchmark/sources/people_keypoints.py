# The keypoint layout of the rendered people, as MMPose reads one from a file.
_base_ = []
from mmpose_sfda.skeletons import humans  # noqa: E402

dataset_info = humans.SHELF14.metainfo()
