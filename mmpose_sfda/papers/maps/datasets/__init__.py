"""The data sets of MAPS, each read as it is downloaded."""
