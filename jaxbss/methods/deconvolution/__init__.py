"""Separation by the natural gradient of a non-Gaussian likelihood, with FIR filters."""
