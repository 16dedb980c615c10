"""Adapts a top-down 2D model to footage that has no labels."""
