"""Calibrates a rig from the bodies that its cameras saw."""
