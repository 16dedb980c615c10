"""What MMPose uses of xtcocotools, on top of pycocotools. It comes with mmpose-sfda."""
