"""Kernels, methods, starts, the solver and validity. Knows nothing of images or files."""
