# Two Gaussian AR(2) sources, as their spectra come closer. It needs --plugin experiments.
# The thesis's number of lags is lost, and 8 fits its table.
scenes:
  kind: experiments.thesis.grid:Autoregressive
  label: Table 4.2
  angle: [0.3, 0.28, 0.26, 0.24, 0.22]
methods:
  - {name: "experiments.thesis.grid:algorithm", label: thesis, taps: 5, lags: 8, solver: bfgs}
  - {name: decorrelation, label: optimal weighting, taps: 5, weighting: optimal}
  - {name: decorrelation, label: default, taps: 5}
seeds: {first: 100, count: 300}
metrics: experiments.thesis.grid:quality
figures:
  - {x: scene.angle, y: quality_1}
  - {x: scene.angle, y: quality_2}
