"""Adapt MMPose models without labels. Importing the package registers its components."""

import gc
import importlib
import pkgutil

# Importing torch and MMPose makes a million objects and no garbage, which Python would search for.
_collecting = gc.isenabled()
gc.disable()
try:
    from mmpose_sfda import compat

    compat.apply()
    from mmpose_sfda.io.migrations import upgrade_our_model

    compat.configs.upgrade_models_in_runners(upgrade_our_model)
    # Every module of these folders, so that a new component is one new file.
    for _folder in ("visualization", "engine", "adaptation", "rig", "papers"):
        for _module in pkgutil.walk_packages(
            [f"{__path__[0]}/{_folder}"], f"{__name__}.{_folder}."
        ):
            importlib.import_module(_module.name)
finally:
    if _collecting:
        gc.enable()
