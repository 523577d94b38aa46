# The default beside pyroomacoustics on every class of recording. It needs --plugin experiments.
# In full it takes many hours. `python -m experiments.room_audio` drops the peer's weak settings.
scenes:
  - &measured
    label: 2x2
    kind: measured
    talkers: $JAXBSS_DATA/speech
    held_out: true
    responses: $JAXBSS_DATA/rir
  - {<<: *measured, label: 3 in 2, sources: 3}
  - {<<: *measured, label: 4 in 2, sources: 4}
  - {<<: *measured, label: 15 dB apart, spread_db: 15}
  - {<<: *measured, label: Taking turns, turns: true}
  - {<<: *measured, label: With music, music: $JAXBSS_DATA/music}
  - {<<: *measured, label: Noise at 10 dB, noise: $JAXBSS_DATA/noise, noise_db: -10}
  - {<<: *measured, label: 2 s, seconds: 2}
  - {<<: *measured, label: 8 kHz, sample_rate: 8000}
  - kind: experiments.live:Live
    recordings: $JAXBSS_DATA/recordings
    paired: {label: [Live 2, Live 3, Live 4], sources: [2, 3, 4]}
  - &talkers {label: Panned, kind: panned, talkers: $JAXBSS_DATA/speech, held_out: true}
  - {<<: *talkers, label: Short filters, kind: filters}
  - kind: simulated
    talkers: $JAXBSS_DATA/speech
    held_out: true
    paired:
      label: [T60 0.15 s at 10 cm, T60 0.3 s at 2 cm, T60 0.6 s at 1 m, T60 1.5 s at 20 cm]
      t60: [0.15, 0.3, 0.6, 1.5]
      spacing: [0.1, 0.02, 1, 0.2]
  - {<<: *measured, label: 3x3, sources: 3, microphones: 3}
  - {<<: *measured, label: 2 in 4, microphones: 4}
  - {<<: *measured, label: 4x4, sources: 4, microphones: 4}
  - {<<: *measured, label: 44.1 kHz, sample_rate: 44100}
  - {<<: *measured, label: 48 kHz, sample_rate: 48000}
  - {<<: *measured, label: 60 s, seconds: 60}
  - {<<: *measured, label: 2 in 8, microphones: 8}
methods:
  - multiscale
  - name: experiments.peer:run
    label: pyroomacoustics
    algorithm: [auxiva, auxiva-gauss, ilrma, fastmnmf]
    window: [2048, 4096, 8192, 16384]
seeds: {first: 100, count: 20}
figures: si_sdr_gain
