"""The losses of the default recipe."""
