"""Models that find every body in a whole frame: bottom-up and one-stage ones."""
