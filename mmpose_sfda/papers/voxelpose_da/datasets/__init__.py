"""Panoptic, Campus and Shelf, each read as it is downloaded, and rendered scenes."""
