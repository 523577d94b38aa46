"""Chapter 4: 2 x 2 systems with a constant diagonal, by line searches."""

import jax
import numpy as np

import jaxbss
from experiments.reproduction import Study
from experiments.thesis import drawing, fits, scenes
from jaxbss.scenes import convolutive
from jaxbss.solvers.squares import SOLVERS

# Table 4.2, by the angle of the second source's poles. The first figure is read from damaged print.
PUBLISHED = {
    0.30: (23.0, 19.994),
    0.28: (21.131, 19.220),
    0.26: (20.448, 19.107),
    0.24: (19.430, 17.736),
    0.22: (17.632, 16.796),
}
BFGS = fits.thesis(5, 8, "bfgs")


def estimates(study: Study) -> None:
    """Figures 4.1 and 4.2, and Table 4.3: the filters

    The scene of Table 4.2 at 0.3 π, 60 runs. The published values of Table 4.3 are lost.
    """
    draws = [scenes.autoregressive(study.random) for _ in study.runs(60)]
    mean = np.mean([BFGS(scene) for scene in draws], 0)
    with study.figure("4.1", "W * H is nearly diagonal.", 2, 2) as axes:
        drawing.taps(axes, fits.overall(BFGS(draws[0]), draws[0]), "g")
    with study.figure("4.2", "the mean estimates lie on the mixing taps.", 1, 2) as axes:
        drawing.cross_taps(axes, scenes.TABLE_4_1, mean=mean)
    pairs = {"h": scenes.TABLE_4_1, "-w": -mean}
    rows = [
        [f"{name}{i + 1}{j + 1}", *(f"{tap:.4f}" for tap in filters[i, j])]
        for i, j in ((0, 1), (1, 0))
        for name, filters in pairs.items()
    ]
    study.table(["Filter", *(f"Tap {tap}" for tap in range(5))], rows)


def solvers(study: Study) -> None:
    """Section 4.7: the solvers

    Published: conjugate gradients and BFGS differ little. Table 4.2 at 0.3 π, 60 runs, at most 500
    iterations.
    """
    draws = [scenes.autoregressive(study.random) for _ in study.runs(60)]
    reduced = [jaxbss.costs.correlations(scene.mixture, taps=5, lags=8) for scene in draws]
    rows = []
    for solver in SOLVERS:
        ends = [jaxbss.decorrelate(each, solver=solver) for each in reduced]
        scores = [fits.quality(end[0], scene) for end, scene in zip(ends, draws, strict=True)]
        rows.append([solver, np.mean(scores, 0), int(np.median([e[1].iterations for e in ends]))])
    study.table(["Solver", "Quality", "Median iterations"], rows)


def audio(study: Study) -> None:
    """Equations 4.49 and 4.51, and Figures 4.4 to 4.9: voice and music

    Stand-ins: other recordings, and tenth-order taps uniform in ±0.9091. Mean dB of 20 draws, the
    last row's as best / worst channel. Its published measure, an "SNR improvement", is not defined.
    """
    systems = {
        "Equation 4.49": (lambda: scenes.EQUATION_4_49, 15, (64.79, 55.23), fits.quality),
        "Equation 4.51": (lambda: scenes.EQUATION_4_51, 15, "plots", fits.quality),
        "Tenth order": (
            lambda: scenes.random_filters(study.random, 2, 11, 0.9091),
            30,
            (37.55, 16.64),
            fits.ranked,
        ),
    }
    rows, examples = [], []
    for name, (mixing, lags, published, score) in systems.items():
        sources = [scenes.clips(study.data, study.random, "sm") for _ in study.runs(20)]
        draws = [convolutive(each, mixing()) for each in sources]
        taps = draws[0].filters.shape[-1]
        methods = fits.thesis(taps, lags, "bfgs"), fits.default(taps)
        rows.append([name, published, *(fits.mean_score(m, draws, score) for m in methods)])
        examples.append((sources[0], draws[0]))
    study.table(["Mixing", "Published", "Thesis", "Default"], rows)

    (sources, scalar), (_, first_order), (_, tenth_order) = examples
    path, _ = fits.path(scalar, 1, 15, 15)
    with study.figure("4.4", "the off-diagonal terms vanish in 5 iterations.") as axes:
        drawing.evolution(axes, path, scalar)
    with study.figure("4.5", "the sources are recovered.", 3, 2) as axes:
        separated = fits.outputs(path[-1], scalar.mixture)
        drawing.waveforms(axes, source=sources, mixture=scalar.mixture, output=separated)
    path, costs = fits.path(first_order, 2, 15, 15)
    with study.figure("4.6", "the off-diagonal terms vanish.") as axes:
        drawing.evolution(axes, path, first_order)
    with study.figure("4.7", "the cost falls steeply.") as axes:
        axes[0, 0].semilogy(costs, "o-")
        axes[0, 0].set(xlabel="Iteration", ylabel="Sum of squared cross-correlations")
    path, _ = fits.path(tenth_order, 11, 30, 120)
    with study.figure("4.8", "the estimates lie close to the mixing taps.", 1, 2) as axes:
        best = fits.default(11, constraint="diagonal")(tenth_order)
        drawing.cross_taps(axes, tenth_order.filters, thesis=path[-1], default=fits.in_order(best))
    with study.figure("4.9", "jumps near iterations 25, 40 and 80, then separation.") as axes:
        drawing.evolution(axes, path, tenth_order)


def contour(study: Study) -> None:
    """Figure 4.11: the cost of scalar mixing

    Stand-ins: the AR sources of Table 4.2, and cross gains of 0.7 and -0.8.
    """
    gains = np.array([0.7, -0.8])
    sources = np.column_stack([scenes.all_pole(study.random, at, 20_000) for at in (0.2, 0.3)])
    mixture = convolutive(sources, scenes.unit_diagonal(*gains)).mixture
    reduced = jaxbss.costs.correlations(mixture, taps=1, lags=15)
    grid = np.linspace(-2, 2, 201)
    filters = np.array([scenes.unit_diagonal(w12, w21) for w21 in grid for w12 in grid])
    costs = jax.vmap(jaxbss.costs.cross_correlation, (0, None))(filters, reduced)
    with study.figure("4.11", "two minima, one for each order of the sources.") as axes:
        axis = axes[0, 0]
        levels = axis.contourf(grid, grid, np.log10(costs).reshape(len(grid), -1), 25)
        axis.figure.colorbar(levels, label="log10 of the cost")
        axis.plot(*-gains, "wx", label="w = -h")
        axis.plot(*-1 / gains[::-1], "w+", label="Swapped")
        axis.set(xlabel="w12", ylabel="w21", aspect="equal")
        axis.legend(facecolor="grey")


ALL = [estimates, solvers, audio, contour]
