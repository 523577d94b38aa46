# Four ICA methods, as the data grows.
scenes:
  kind: independent
  densities: laplace uniform exponential bimodal
  samples: [250, 1000, 4000]
methods:
  - name: [picard, fastica, jade, mutual-information]
seeds: 50
figures:
  - {x: scene.samples, y: si_sdr}
  - {x: scene.samples, y: seconds}
