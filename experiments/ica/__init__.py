"""The instantaneous methods beside scikit-learn, python-picard and MNE."""
