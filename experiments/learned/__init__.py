"""Train a source model through unrolled AuxIVA: `python -m experiments.learned --help`."""
