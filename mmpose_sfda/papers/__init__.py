"""The papers' methods, each with its losses, data sets and metrics."""
