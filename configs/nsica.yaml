# Tracking a matrix that drifts. It needs --plugin experiments. The oracle knows the matrix.
scenes:
  - {kind: "experiments.nsica.grid:Switching", label: hopping, prior: [S, B, U, on-off, 4x4]}
  - {kind: "experiments.nsica.grid:Speech", label: speech, data: $JAXBSS_DATA}
methods:
  - name: experiments.nsica.grid:bayesian
    paired: {label: [Gibbs, Filter], sampler: [nsica-gibbs, nsica-smc]}
  - {name: "experiments.nsica.grid:oracle", label: Oracle}
  - {name: "experiments.nsica.grid:fastica", label: Static FastICA, share: 1}
  - {name: "experiments.nsica.grid:fastica", label: Windowed FastICA, share: [0.2, 0.3, 0.4]}
  - {name: "experiments.nsica.grid:easi", label: EASI, step: [0.003, 0.01, 0.03]}
seeds: {first: 100, count: 20}
metrics: experiments.nsica.grid:settled
figures: [settled_si_sdr, degrees]
