"""Fourier transforms, convolution, filters and interpolation."""
