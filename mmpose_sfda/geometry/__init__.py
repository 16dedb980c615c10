"""Tensors in, tensors out. A pixel's centre has whole coordinates, as in OpenCV."""
