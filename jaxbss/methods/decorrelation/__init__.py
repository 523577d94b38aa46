"""Separation by making the outputs of FIR filters uncorrelated."""
