"""Bayesian non-stationary ICA on drifting mixtures, beside static and adaptive methods."""
