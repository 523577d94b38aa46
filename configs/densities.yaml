# ICA of sources that a fixed density suits badly. It needs --plugin experiments.
scenes:
  kind: independent
  samples: 5000
  densities:
    - exponential bimodal student
    - gamma lopsided gaussian
    - exponential gamma bimodal flat-topped
    - exponential gamma bimodal lopsided trimodal student flat-topped
    - laplace uniform laplace uniform
methods:
  - name: [mutual-information, picard, jade, comon]
  - {name: "experiments.ica.peers:scikit_learn", label: scikit-learn}
seeds: {first: 100, count: 40}
figures: amari
