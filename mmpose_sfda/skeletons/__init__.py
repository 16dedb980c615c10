"""Named keypoint layouts."""
