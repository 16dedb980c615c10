# The keypoint layout of the demo's animals, as MMPose reads one from a file.
_base_ = []
from mmpose_sfda.skeletons import animals  # noqa: E402

dataset_info = animals.ANIMAL18.metainfo()
