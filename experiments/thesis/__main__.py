"""Regenerate the tables and figures of chapters 4 to 6: `python -m experiments.thesis -o DIR`."""

from experiments import reproduction
from experiments.thesis import chapter4, chapter5, chapter6, speed

TITLE = "Output decorrelation: chapters 4 to 6 of the thesis"
EXPERIMENTS = [*chapter4.ALL, *chapter5.ALL, *chapter6.ALL, *speed.ALL]

if __name__ == "__main__":
    reproduction.main(TITLE, EXPERIMENTS)
