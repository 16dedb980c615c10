"""The animal layouts of the MAPS paper. Left comes before right, and front before back."""

from mmpose_sfda.skeletons.layout import Layout

_LEGS = "*_front_elbow-*_front_knee-*_front_hoof *_back_elbow-*_back_knee-*_back_hoof"

# AnimalPose, and SynAnimal's hound and sheep.
ANIMAL14 = Layout.of(
    "animal14",
    "*_eye *_front_hoof *_back_hoof *_front_knee *_back_knee *_front_elbow *_back_elbow",
    f"left_eye-right_eye {_LEGS}",
)

# TigDog, and SynAnimal's horse and tiger.
ANIMAL18 = Layout.of(
    "animal18",
    "*_eye chin *_front_hoof *_back_hoof hip *_front_knee *_back_knee *_shoulder "
    "*_front_elbow *_back_elbow",
    f"chin-*_eye-*_shoulder-hip-*_back_elbow *_shoulder-*_front_elbow {_LEGS}",
)
