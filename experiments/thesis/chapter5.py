"""Chapter 5: the alternating Newton method, its constraints, and hyper-decorrelation."""

import numpy as np

import jaxbss
from experiments.reproduction import Study
from experiments.thesis import drawing, fits, scenes
from jaxbss.scenes import convolutive


def white(study: Study) -> None:
    """Figure 5.1: white Gaussian sources

    Stand-ins: gains of 0.8 and 0.7 at delays of 4 and 7. Mean dB of 20 runs.
    """
    mixing = scenes.unit_diagonal(0.8 * np.eye(20)[4], 0.7 * np.eye(20)[7])
    draws = [convolutive(study.random.normal(size=(20_000, 2)), mixing) for _ in study.runs(20)]
    fit = fits.thesis(20, 60, iterations=50)
    scores = [fits.mean_score(method, draws) for method in (fit, fits.default(20))]
    study.table(["Published", "Thesis", "Default"], [[(12.9, 11.7), *scores]])
    with study.figure("5.1", "20 taps find the single delays.", 1, 2) as axes:
        drawing.cross_taps(axes, mixing, thesis=fit(draws[0]))


def hyper_decorrelation(study: Study) -> None:
    """Figures 5.2 to 5.5: hyper-decorrelation

    Published: with spare freedom the outputs take disjoint bands, and are less correlated than the
    sources without being separated. Stand-ins: other recordings, and 5 taps uniform in ±0.5. Means
    of 20 draws, after 30 iterations over ±45 lags.
    """
    sources = [scenes.clips(study.data, study.random, "sm") for _ in study.runs(20)]
    draws = [convolutive(each, scenes.random_filters(study.random, 2, 5, 0.5)) for each in sources]

    def correlation(signals: np.ndarray) -> float:
        reduced = jaxbss.costs.correlations(signals / signals.std(0), taps=1, lags=45)
        return 10 * np.log10(jaxbss.costs.cross_correlation(np.eye(2)[..., None], reduced))

    rows = []
    for taps in (5, 20):
        for constraint in ("diagonal", "extended", "power", "norm"):
            fit = fits.thesis(taps, 45, constraint=constraint, iterations=30)
            ends = [(fit(scene), scene) for scene in draws]
            left = np.mean([correlation(fits.outputs(w, scene.mixture)) for w, scene in ends])
            ratio = np.mean([fits.signal_ratio(*end) for end in ends])
            rows.append([taps, constraint, ratio, left - np.mean([*map(correlation, sources)])])
    study.table(["Taps", "Constraint", "Signal SIR", "Correlation, dB above the sources'"], rows)

    figures = {"5.2": (5, 20, "marginally"), "5.3": (20, 30, "completely")}
    for number, (taps, iterations, degree) in figures.items():
        filters = fits.thesis(taps, 45, constraint="power", iterations=iterations)(draws[0])
        with study.figure(number, f"the rows' bands are {degree} disjoint.", 2, 2) as axes:
            drawing.responses(axes[0], draws[0].filters, "h")
            drawing.responses(axes[1], filters, "w")
    four = scenes.clips(study.data, study.random, "smsm")
    scene = convolutive(four, study.random.uniform(-1, 1, (4, 4, 4)))
    with study.figure("5.4", "4 x 4: disjoint bands, and no separation.", 2, 2) as axes:
        drawing.responses(axes, fits.thesis(10, 60, constraint="power", iterations=60)(scene), "w")
    x = draws[0].mixture
    settings = {"taps": 20, "lags": 45, "constraint": "power", "iterations": 30}
    separator = jaxbss.separate(x, "decorrelation", **settings).separator
    with study.figure("5.5", "post-processing restores the spectra.", 3, 2) as axes:
        raw, equalised = np.asarray(separator.outputs(x)), np.asarray(separator.equalised(x))
        drawing.spectra(axes, source=sources[0], output=raw, equalised=equalised)


def table_5_1(study: Study) -> None:
    """Table 5.1 and Figures 5.6 to 5.8: three sources

    Stand-ins: two other voices and music, and 3 cross taps uniform in ±0.5. Mean dB of 20 draws.
    """
    sources = [scenes.clips(study.data, study.random, "sms") for _ in study.runs(20)]
    draws = [convolutive(each, scenes.random_filters(study.random, 3, 3, 0.5)) for each in sources]
    fit = fits.thesis(5, 20, iterations=30)
    methods = {
        "Thesis": fit,
        "Levenberg-Marquardt": fits.thesis(5, 20, "lm"),
        "10 blocks": fits.thesis(5, 20, iterations=30, blocks=10),
        "Prewhitened": fits.default(5, weighting="prewhitened"),
        "Optimal weighting": fits.default(5, weighting="optimal"),
        "Default": fits.default(5),
    }
    rows = [[name, fits.mean_score(method, draws)] for name, method in methods.items()]
    study.table(["Method", "Quality"], [["Published", (30.3, 27.1, 27.2)], *rows])
    scene, filters = draws[0], fit(draws[0])
    published = ["1.5720 0.0186 0.0440", "0.0517 1.3411 0.0292", "0.0565 0.0089 1.3149"]
    norms = np.linalg.norm(fits.overall(filters, scene), axis=-1)
    ours = [" ".join(f"{norm:.4f}" for norm in row) for row in norms]
    study.table(
        ["Published norms of W * H", "Thesis, first draw"], zip(published, ours, strict=True)
    )
    with study.figure("5.6", "the mixing filters, whose values are lost.", 3, 3) as axes:
        drawing.taps(axes, scene.filters, "h")
    with study.figure("5.7", "the unmixing filters, whose values are lost.", 3, 3) as axes:
        drawing.taps(axes, filters, "w")
    with study.figure("5.8", "the sources are recovered, in order.", 3, 3) as axes:
        separated = fits.outputs(filters, scene.mixture)
        drawing.waveforms(axes, source=sources[0], mixture=scene.mixture, output=separated)


def thirty_taps(study: Study) -> None:
    """Figures 5.9 and 5.10: 30 taps uniform in ±0.9091

    Stand-ins: other recordings, and other draws of the taps. Mean dB of 20, best / worst channel.
    """
    draws = [scenes.audio(study.data, study.random, "sm", 30, 0.9091) for _ in study.runs(20)]
    fit, scene = fits.thesis(30, 90, iterations=60), draws[0]
    scores = [fits.mean_score(method, draws, fits.ranked) for method in (fit, fits.default(30))]
    study.table(["Published", "Thesis", "Default"], [[(21.5, 10.2), *scores]])
    filters = fit(scene)
    with study.figure("5.9", "the sources are recovered.", 3, 2) as axes:
        separated = fits.outputs(filters, scene.mixture)
        drawing.waveforms(axes, source=scenes.dry(scene), mixture=scene.mixture, output=separated)
    with study.figure("5.10", "the estimates follow the mixing taps.", 1, 2) as axes:
        drawing.cross_taps(axes, scene.filters, thesis=filters)


def anechoic(study: Study) -> None:
    """Figures 5.11 to 5.15: anechoic recordings

    Published: listening tests only. Stand-ins: other recordings through fractional delays. Mean
    signal SIR in dB of 20 draws.
    """
    cases = {
        "Two instruments": ("mm", 46_966, scenes.THESIS_RATE, 30, 120, "extended", 60),
        "Speech and noise": ("sn", 90_000, 8000, 20, 60, "diagonal", 50),
    }
    rows, examples = [], []
    for name, (kinds, samples, rate, taps, lags, constraint, iterations) in cases.items():
        draws = [
            convolutive(
                scenes.clips(study.data, study.random, kinds, samples, rate),
                scenes.free_field(study.random),
            )
            for _ in study.runs(20)
        ]
        fit = fits.thesis(taps, lags, constraint=constraint, iterations=iterations)
        methods = (lambda _: np.eye(2)[..., None]), fit, fits.default(taps)
        rows.append([name, *(fits.mean_score(m, draws, fits.signal_ratio) for m in methods)])
        examples.append((draws[0].mixture, fit(draws[0])))
    study.table(["Sources", "Input", "Thesis", "Default"], rows)

    (music, filters), (speech, short) = examples
    separator = jaxbss.FIRSeparator.of(np.float32(filters), np.float32(music.T))
    raw, equalised = np.asarray(separator.outputs(music)), np.asarray(separator.equalised(music))
    with study.figure("5.11", "the instruments are separated.", 2, 2) as axes:
        drawing.waveforms(axes, mixture=music, output=raw)
    with study.figure("5.12", "one row is low-pass and one high-pass.", 3, 2) as axes:
        drawing.taps(axes[:2], filters, "w")
        drawing.responses(axes[2], filters, "w")
    with study.figure("5.13", "post-processing restores the lost band.", 2, 2) as axes:
        drawing.spectrograms(
            axes,
            output_1=raw[:, 0],
            output_2=raw[:, 1],
            equalised_1=equalised[:, 0],
            equalised_2=equalised[:, 1],
        )
    with study.figure("5.14", "the speech is separated from the noise.", 2, 2) as axes:
        drawing.waveforms(axes, mixture=speech, output=fits.outputs(short, speech))
    with study.figure("5.15", "the cross filters, whose values are lost.", 2, 2) as axes:
        drawing.taps(axes, short, "w")


def noise(study: Study) -> None:
    """Section 5.7.2: sensor noise

    The thesis derives the correction, and does not try it. Table 4.2 at 0.3 π with white noise 10
    dB below the mixture. Mean dB of 60 runs.
    """
    draws = [scenes.autoregressive(study.random, noise_db=-10) for _ in study.runs(60)]
    variance = np.mean([(scene.mixture - scene.images.sum(1)).var() for scene in draws])
    stretch = study.random.normal(size=(20_000, 2)) * np.sqrt(variance)
    given = {"Nothing": None, "The variance": variance, "20,000 samples of noise": stretch}
    rows = [
        [name, *(fits.mean_score(fit, draws) for fit in methods)]
        for name, known in given.items()
        for methods in [(fits.thesis(5, 8, "bfgs", noise=known), fits.default(5, noise=known))]
    ]
    study.table(["Known", "Thesis", "Default"], rows)


ALL = [white, hyper_decorrelation, table_5_1, thirty_taps, anechoic, noise]
