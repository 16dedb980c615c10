"""Refiners improve pseudo labels by what a single crop does not show."""
