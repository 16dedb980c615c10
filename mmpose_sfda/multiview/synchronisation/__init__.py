"""Finds the clocks of calibrated cameras from what they saw, or from what they heard."""
