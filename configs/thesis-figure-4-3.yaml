# Published: quality rises with the number of samples. It needs --plugin experiments.
scenes:
  kind: experiments.thesis.grid:Autoregressive
  label: Figure 4.3
  samples: [1000, 2000, 3000, 4000, 5000, 6000, 7000, 8000, 9000, 10000]
methods: {name: "experiments.thesis.grid:algorithm", label: thesis, taps: 5, lags: 8, solver: bfgs}
seeds: {first: 100, count: 60}
metrics: experiments.thesis.grid:quality
figures: {x: scene.samples, y: quality}
