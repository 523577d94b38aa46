"""Regenerate the paper's figures and the benchmark: `python -m experiments.paper -o DIR`."""

from experiments import reproduction
from experiments.paper import benchmark, figures

TITLE = "Natural-gradient deconvolution with linear prediction"
EXPERIMENTS = [*figures.ALL, *benchmark.ALL]

if __name__ == "__main__":
    reproduction.main(TITLE, EXPERIMENTS)
