"""Crops of the instances in a data set or in a user's footage."""
