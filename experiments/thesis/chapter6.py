"""Chapter 6: decorrelation over several blocks."""

import jax.numpy as jnp
import numpy as np
from scipy.stats import mannwhitneyu

import jaxbss
from experiments import suite
from experiments.reproduction import Study
from experiments.thesis import drawing, fits, scenes
from jaxbss.dsp.segmentation import DETECTORS
from jaxbss.scenes import convolutive

FRAME = 512


def segmentation(study: Study) -> None:
    """Figures 6.1 to 6.3: finding stretches with one source

    Stand-ins: two voices that are switched on and off, through 10 taps uniform in ±0.5. The area
    under the ROC curve for frames with one source against two, over 20 draws, where 0.5 is chance.
    """
    active = np.repeat(np.tile([[1, 0], [1, 1], [0, 1], [1, 1]], (2, 1)), 10, 0)
    areas, alone = [], active.sum(1) == 1
    for _ in study.runs(20):
        sources = scenes.clips(study.data, study.random, "ss", len(active) * FRAME)
        sources *= np.repeat(active, FRAME, 0)
        x = convolutive(sources, scenes.random_filters(study.random, 2, 10, 0.5)).mixture
        signals, kept = jnp.float32(x.T), jnp.ones(len(x), bool)
        scores = {name: np.asarray(find(signals, kept, FRAME)) for name, find in DETECTORS.items()}
        wins = [mannwhitneyu(score[~alone], score[alone]).statistic for score in scores.values()]
        areas.append(np.array(wins) / (alone.sum() * (~alone).sum()))
    study.table(list(DETECTORS), [[f"{area:.2f}" for area in np.mean(areas, 0)]])
    with study.figure("6.1", "the determinant is low where one source is active.", 4) as axes:
        drawing.waveforms(axes[:2].T, source=sources)
        for axis, (name, score) in zip(axes[2:, 0], scores.items(), strict=True):
            times = FRAME * (np.arange(len(score)) + 0.5)
            axis.plot(times, score if name == "determinant" else np.log(np.abs(score)))
            shade = {"transform": axis.get_xaxis_transform(), "alpha": 0.15}
            axis.fill_between(times, 0, 1, where=alone, **shade)
            axis.set_title(f"log {name}; one source where shaded", fontsize=9)
    crossing = scenes.quasi_stationary(study.random, np.array([[[0.2], [0.7]], [[0.7], [0.2]]]))
    with study.figure("6.2", "sources whose spectra overlap only across blocks.", 1, 2) as axes:
        first, second = scenes.dry(crossing).T
        drawing.spectrograms(axes, source_1=first, source_2=second)
    with study.figure("6.3", "two sources that are disjoint in time.", 1, 2) as axes:
        drawing.waveforms(axes, source=sources * np.repeat(alone, FRAME)[:, None])


def blocks(study: Study) -> None:
    """Figures 6.4 to 6.8: five blocks of AR(10) sources

    Published: 2 and 5 blocks are markedly better than 1. Stand-ins: the filters of Table 4.1, and
    other pole angles. The table gives the mean dB over 60 draws of the angles; the figures keep
    one.
    """
    angles = [study.random.uniform(0, 1, (2, 5, 5)) for _ in study.runs(60)]
    draws = [scenes.quasi_stationary(study.random, each) for each in angles]
    methods = {f"{m} block(s)": fits.thesis(5, 15, iterations=15, blocks=m) for m in (1, 2, 5)}
    one, _, five = methods.values()
    methods["Default"] = fits.default(5)
    study.table(list(methods), [[fits.mean_score(fit, draws) for fit in methods.values()]])

    repeats = [scenes.quasi_stationary(study.random, angles[0]) for _ in study.runs(60)]
    means = [np.mean([fit(scene) for scene in repeats], 0) for fit in (one, five)]
    x = repeats[0].mixture
    with study.figure("6.4", "the sources are all but disjoint in time.", 1, 2) as axes:
        drawing.waveforms(axes, source=scenes.dry(repeats[0]))
    with study.figure("6.5", "the mixtures.", 1, 2) as axes:
        drawing.waveforms(axes, mixture=x)
    with study.figure("6.6", "5 blocks come markedly closer than 1.", 1, 2) as axes:
        drawing.cross_taps(axes, scenes.TABLE_4_1, one_block=means[0], five_blocks=means[1])
    with study.figure("6.7", "5 blocks recover the sources.", 2, 2) as axes:
        first, second = (fits.outputs(mean, x) for mean in means)
        drawing.waveforms(axes, one_block_output=first, five_block_output=second)

    lengths, two, variances = range(1000, 10_001, 1000), methods["2 block(s)"], []
    for length in lengths:
        times = np.r_[:length, 10_000 : 10_000 + length]
        ends = [two(scene._replace(mixture=scene.mixture[times])) for scene in repeats]
        variances.append(np.var(ends, 0)[[0, 1], [1, 0]].mean(-1))
    with study.figure("6.8", "the variance is least for blocks of about 3,000.") as axes:
        axes[0, 0].semilogy(lengths, variances, "o-", label=["w12", "w21"])
        axes[0, 0].set(xlabel="Length of each of 2 blocks", ylabel="Variance of the taps")
        axes[0, 0].legend()


def ill_conditioned(study: Study) -> None:
    """Section 6.5.2 and Figures 6.9 to 6.12: four sources, nearly alike at every sensor

    Published: 1 block fails, and 6 give 41 down to 8.63 dB. Stand-ins: 4.5 s of two other voices
    and two instruments at 16 kHz, and a reading of the damaged matrix. Mean dB of 20 draws, best
    first.
    """
    clips = [scenes.clips(study.data, study.random, "smms", 72_000, 16_000) for _ in study.runs(20)]
    draws = [convolutive(each, scenes.ILL_CONDITIONED) for each in clips]
    methods = {
        f"{m} block(s)": fits.thesis(1, 30, constraint="power", iterations=100, blocks=m)
        for m in (1, 6, 30)
    } | {"Default": fits.default(1)}
    rows = [[name, fits.mean_score(fit, draws, fits.ranked)] for name, fit in methods.items()]
    study.table(["Method", "Quality"], rows)
    x = draws[0].mixture
    with study.figure("6.9", "three of the spectra overlap almost wholly.", 1, 4) as axes:
        drawing.spectra(axes, source=clips[0])
    with study.figure("6.10", "the sources.", 1, 4) as axes:
        drawing.waveforms(axes, source=clips[0])
    with study.figure("6.11", "one of the mixtures.") as axes:
        drawing.waveforms(axes, mixture=x[:, :1])
    with study.figure("6.12", "6 blocks recover all four.", 1, 4) as axes:
        drawing.waveforms(axes, output=fits.outputs(methods["6 block(s)"](draws[0]), x))


def room(study: Study) -> None:
    """Figure 6.13: two talkers in a room

    Published: by ear, 5 blocks are better than 1. Stand-ins: other talkers and rooms, 7.4 s at 8
    kHz. Mean SI-SDR gain in dB over 6 scenes a room, after projection back.
    """
    draws = suite.narrowband_pairs(study.data, len(study.runs(6)), study.seed, 7.4)
    thesis = {"taps": 60, "lags": 80, "solver": "alternating", "iterations": 200}
    settings = {
        "1 block": {"method": "decorrelation", **thesis},
        "5 blocks": {"method": "decorrelation", **thesis, "blocks": 5},
        "Default, 256 taps": {"method": "decorrelation", "taps": 256},
        "Parra and Spence, as published": {
            "method": "parra-spence",
            "weighting": "none",
            "blocks": 5,
        },
        "parra-spence": {"method": "parra-spence"},
        "multiscale": {"method": "multiscale"},
    }
    found = {
        name: [jaxbss.separate(s.mixture, sample_rate=8000, **each).sources for s in draws]
        for name, each in settings.items()
    }
    rows = [[name, np.mean([*map(suite.improvement, draws, ends)])] for name, ends in found.items()]
    study.table(["Method", "Gain"], rows)
    with study.figure("6.13", "5 blocks separate well, and 1 distorts.", 3, 2) as axes:
        one, five = found["1 block"][-1], found["5 blocks"][-1]
        drawing.waveforms(
            axes, mixture=draws[-1].mixture, one_block_output=one, five_block_output=five
        )


ALL = [segmentation, blocks, ill_conditioned, room]
