# The natural-gradient methods beside the paper's rule. It needs --plugin experiments.
scenes:
  kind: experiments.paper.grid:Speech
  label: 5 taps
  system: [paper, table 4.1, any]
  data: $JAXBSS_DATA
methods:
  - name: [nga-lp, nga]
  - {name: nga-lp, label: "nga-lp, adaptive shape", score: adaptive}
  - {name: nga-lp, label: "nga-lp, shared predictor", predictor: shared}
  - {start: identity, paired: {name: [nga-lp, nga], label: [nga-lp from the identity, nga from the identity]}}
  - {solver: block, paired: {name: [nga-lp, nga], label: [the paper's NGA-LP, the paper's NGA]}}
seeds: {first: 100, count: 30}
metrics: experiments.paper.grid:quality
figures: [signal_sir, under_20_db, spectral_error]
