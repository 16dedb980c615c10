"""Overlays, plots and the report."""
