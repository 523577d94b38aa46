# Published: there is a best number of lags, well above the order. It needs --plugin experiments.
scenes: {kind: "experiments.thesis.grid:VoiceAndMusic", label: Figure 4.10, data: $JAXBSS_DATA}
methods:
  name: experiments.thesis.grid:algorithm
  label: thesis
  taps: 6
  lags: [10, 15, 20, 25, 30, 35, 40, 45, 50]
  solver: bfgs
seeds: {first: 100, count: 20}
metrics: experiments.thesis.grid:quality
figures: {x: method.lags, y: quality}
