"""Adapt MMPose models without labels. Importing the package registers its components."""

import gc

# Importing torch and MMPose makes a million objects and no garbage, which Python would search for.
_collecting = gc.isenabled()
gc.disable()
try:
    from mmpose_sfda import compat

    compat.apply()

    from mmpose_sfda import datasets, engine, evaluation, models, visualization
finally:
    if _collecting:
        gc.enable()

__all__ = ["datasets", "engine", "evaluation", "models", "visualization"]
