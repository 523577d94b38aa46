scenes: {kind: independent, samples: 500}
methods: {name: fastica, tolerance: [1e-2, 1e-6]}
seeds: 2
figures: []
