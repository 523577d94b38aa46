"""One self-contained HTML page about a separation."""

import base64
import io
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from jaxbss.concerns import concern
from jaxbss.io import audio
from jaxbss.plots.figures import cost_curve, spectrograms
from jaxbss.plots.paths import mixing_paths
from jaxbss.separation import Separation

if TYPE_CHECKING:
    from jaxbss.io.tables import Table

PLAYED_SECONDS = 60
_MOST_CHANNELS, _MOST_SOURCES, _ROWS = 8, 64, 16


def of_audio(result: Separation, sources: np.ndarray, recording: audio.Audio, title: str) -> str:
    """The page: players and spectrograms of `recording` and `sources`, and the cost curve."""
    reference, rate = int(result.separator.reference), recording.rate
    heard = recording.samples[:, reference]
    signals = np.column_stack([heard - heard.mean(), sources])
    played = signals[: PLAYED_SECONDS * rate]
    played = 0.9 * played / (np.abs(played).max() or 1)
    tracks = [
        {"audio": _data_url("audio/wav", audio.encode(samples, rate)), "image": _picture(figure)}
        for samples, figure in zip(played.T, spectrograms(signals, rate), strict=True)
    ]
    return _page(
        "audio.html",
        result,
        title=title,
        recording=recording,
        reference=reference,
        excerpt=PLAYED_SECONDS if len(played) < len(signals) else None,
        mixture=tracks[0],
        sources=tracks[1:],
    )


def of_table(
    result: Separation, sources: np.ndarray, table: "Table", rate: float | None, title: str
) -> str:
    """The page: traces and spectra of some channels and of `sources`, and the cost curve."""
    from jaxbss.plots.traces import Axis, traces  # scipy.signal is slow to import

    axis = Axis(1, "Sample", "Cycles per sample")
    if rate is not None:
        axis = Axis(rate, "Time (s)", "Frequency (Hz)")
    elif table.clocks and (step := abs(np.median(np.diff(table.frame[table.clocks[0]])))):
        axis = Axis(1 / step, f"Time (units of {table.clocks[0][:24]})", "Cycles per unit")
    shown = np.unique(np.linspace(0, len(table.sensors) - 1, _MOST_CHANNELS).round().astype(int))
    channels = [table.sensors[index] for index in shown]
    names = [f"Source {number}" for number in range(1, min(sources.shape[1], _MOST_SOURCES) + 1)]
    groups = [slice(start, min(start + _ROWS, len(names))) for start in range(0, len(names), _ROWS)]
    return _page(
        "table.html",
        result,
        title=title,
        table=table,
        rate=rate,
        channels=channels,
        mixture=_picture(traces(table.frame[channels].to_numpy(), channels, axis)),
        shown=len(names),
        sources=[_picture(traces(sources[:, group], names[group], axis)) for group in groups],
    )


def _page(template: str, result: Separation, **contents: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxbss.plots", "."), autoescape=True
    )
    return environment.get_template(template).render(
        result=result,
        count=result.sources.shape[1],
        settings={name: getattr(result.method, name) for name in result.method.settings()},
        concern=concern(result, first=1),
        paths=result.posterior and _picture(mixing_paths(result.posterior.mixing)),
        costs=_picture(cost_curve(result.costs)),
        **contents,
    )


def _picture(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return _data_url("image/png", buffer.getvalue())


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
