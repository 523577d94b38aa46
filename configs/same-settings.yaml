# Each spectral method beside its twin in pyroomacoustics. It needs --plugin experiments.
scenes:
  kind: measured
  talkers: $JAXBSS_DATA/speech
  responses: $JAXBSS_DATA/rir
  paired: {sources: [2, 3, 4, 8], microphones: [2, 3, 4, 8]}
methods:
  - {name: auxiva, model: [laplace, gauss], window: 4096, iterations: 50, tolerance: 0}
  - {name: [ilrma, fastmnmf], window: 4096, iterations: 50, tolerance: 0}
  - name: experiments.peer:run
    label: pyroomacoustics
    algorithm: [auxiva, auxiva-gauss, ilrma, fastmnmf]
    window: 4096
seeds: {first: 100, count: 6}
figures: [si_sdr_gain, seconds]
