"""Adapt MMPose models without labels. Importing the package registers its components."""

from mmpose_sfda import compat

compat.apply()

from mmpose_sfda import datasets, engine, evaluation, models, visualization  # noqa: E402

__all__ = ["datasets", "engine", "evaluation", "models", "visualization"]
