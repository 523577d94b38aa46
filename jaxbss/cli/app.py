"""The commands and their options."""

import gc
import os
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from jaxbss import __version__
from jaxbss.cli import interrupts
from jaxbss.cli.cache import enable_compilation_cache
from jaxbss.errors import InputError, SeparationWarning

# Importing and tracing make so many objects that the usual 700 costs a fifth of a short run.
_YOUNG_OBJECTS = 100_000

app = typer.Typer(
    help="Recover the sources of a multichannel recording.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Inputs = Annotated[
    list[Path],
    typer.Argument(
        metavar="INPUT...",
        help="A multichannel audio file, one per microphone, or a table (CSV, TSV, .dat, .npy).",
    ),
]
Folder = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="Folder for the results.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace earlier results in the folder.")]
Rate = Annotated[
    float | None,
    typer.Option(
        metavar="HZ",
        min=1e-6,
        max=2**24,
        help="A table's rate, or one in place of an audio file's.",
    ),
]
Columns = Annotated[
    str | None,
    typer.Option(
        metavar="LIST", help="A table's sensors, by name or by number from 1, as in Fz,Cz,5-8."
    ),
]
Exclude = Annotated[
    list[str] | None,
    typer.Option(metavar="LIST", help="Also write the input without these sources, as in 1,3."),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A method's setting, or seed or reference."),
]
Dry = Annotated[bool, typer.Option("--dereverberate", help="Take out the room's late echo first.")]
Report = Annotated[
    bool, typer.Option("--report", help="Also write report.html, to look and listen.")
]


@app.callback(invoke_without_command=True)
def options(version: Annotated[bool, typer.Option("--version", help="Print it.")] = False) -> None:
    if version:
        print(f"jaxbss {__version__}")
        raise typer.Exit


@app.command()
def demo(
    output: Folder = Path("jaxbss-demo"), report: Report = False, force: Force = False
) -> None:
    """Separate a bundled synthetic recording, and print the gain."""
    from jaxbss.cli import separating

    separating.demo(output, report, force)


@app.command()
def separate(
    inputs: Inputs,
    output: Folder,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="See 'jaxbss methods'.")
    ] = None,
    sources: Annotated[
        str | None,
        typer.Option(
            metavar="K",
            help="How many to find, 'auto', or for ICA a share of the variance. Left out, "
            "talkers are counted if there are over two microphones.",
        ),
    ] = None,
    sample_rate: Rate = None,
    settings: Settings = None,
    columns: Columns = None,
    highpass: Annotated[
        float | None,
        typer.Option(metavar="HZ", help="Fit to a copy without slower drift, such as 1 for EEG."),
    ] = None,
    mask: Annotated[
        list[str] | None,
        typer.Option(metavar="FROM:TO", help="Seconds to leave out of the fit. Repeatable."),
    ] = None,
    exclude: Exclude = None,
    dry: Dry = False,
    report: Report = False,
    force: Force = False,
) -> None:
    """Write the sources, as WAV files or for a table as sources.csv, and the fitted separator."""
    from jaxbss.cli import separating

    files = separating.Files(inputs, output, sample_rate, columns, exclude or [], force, dry)
    fitting = separating.Fitting(
        method, sources, tuple(settings or ()), highpass, tuple(mask or ())
    )
    separating.separate(files, fitting, report)


@app.command()
def apply(
    separator: Annotated[Path, typer.Argument(help="A separator.npz from 'jaxbss separate'.")],
    inputs: Inputs,
    output: Folder,
    sample_rate: Rate = None,
    columns: Columns = None,
    exclude: Exclude = None,
    dry: Dry = False,
    force: Force = False,
) -> None:
    """Separate or clean a recording from the same sensors and positions."""
    from jaxbss.cli import separating

    separating.apply(
        separator, separating.Files(inputs, output, sample_rate, columns, exclude or [], force, dry)
    )


@app.command()
def stream(
    channels: Annotated[int, typer.Option(metavar="N", help="Interleaved in the input.")],
    sample_rate: Annotated[float, typer.Option(metavar="HZ", help="Of the input.")],
    encoding: Annotated[
        str, typer.Option("--format", metavar="NAME", help="s16le, s32le or f32le, in and out.")
    ] = "s16le",
    method: Annotated[str, typer.Option(metavar="NAME", help="An online one.")] = "online-iva",
    settings: Settings = None,
    state: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Resume from it, and save to it at the end.")
    ] = None,
) -> None:
    """Separate raw samples from stdin to stdout, as between two sox or ffmpeg commands."""
    from jaxbss.cli import streaming

    streaming.run(
        streaming.start(method, channels, sample_rate, settings or [], state), encoding, state
    )


@app.command()
def dereverberate(inputs: Inputs, output: Folder, force: Force = False) -> None:
    """Write dereverberated.wav: every channel without the room's late echo."""
    from jaxbss.cli import separating

    separating.dereverberate(separating.Files(inputs, output, None, None, [], force, True))


@app.command()
def mix(
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE...", help="A mono file each.")],
    output: Folder,
    response: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="Impulse responses, a channel per microphone. Once per source."
        ),
    ] = None,
    t60: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Simulate a room with this reverberation time."),
    ] = None,
    microphones: Annotated[
        int | None, typer.Option(help="In the simulated room. [default: 2]")
    ] = None,
    spacing: Annotated[
        float | None, typer.Option(metavar="METRES", help="Between them. [default: 0.1]")
    ] = None,
    matrix: Annotated[
        str | None,
        typer.Option(metavar="ROWS", help="A row of gains per channel, as in '1,0.5;0.4,1'."),
    ] = None,
    balance: Annotated[
        bool, typer.Option(help="Make the sources equally loud at the first channel.")
    ] = True,
    noise_db: Annotated[
        float | None, typer.Option(metavar="DB", help="Add sensor noise, such as -40.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the positions and the noise.")] = 0,
    force: Force = False,
) -> None:
    """Make a test mixture and its references. By default, pan the sources in stereo."""
    from jaxbss.cli import mixing

    room = {"t60": t60, "microphones": microphones, "spacing": spacing}
    room = {name: value for name, value in room.items() if value is not None}
    options = {"balance": balance, "noise_db": noise_db, "seed": seed}
    mixing.mix(sources, output, response, room, matrix, options, force)


@app.command()
def evaluate(
    references: Annotated[list[Path], typer.Option(metavar="FILE...", help="The true sources.")],
    estimates: Annotated[
        list[Path], typer.Option(metavar="FILE...", help="The separated ones, in any order.")
    ],
    mixture: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also give the gain over its first channel.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Score estimates: SI-SDR, SDR, SIR and SAR in dB. Each channel of a file is one signal."""
    from jaxbss.cli import scoring

    scoring.evaluate(references, estimates, mixture, as_json)


@app.command()
def sweep(
    config: Annotated[Path, typer.Argument(help="A YAML file of scenes, methods and seeds.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="Folder for the results, or to resume."),
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change the config, as in seeds=5."),
    ] = None,
    plugin: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE.py|MODULE", help="Let the config run code from this."),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Start a local Dask cluster.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Join a Dask cluster.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the config, and count the runs.")
    ] = False,
) -> None:
    """Score every method on every scene, and write a table and figures."""
    if output is None and not dry_run:
        raise InputError("Name a folder for the results with -o DIR, or add --dry-run.")
    if workers or scheduler:  # the GPUs' memory is for the workers
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    from jaxbss.cli import sweeping

    planned = sweeping.Sweep(config, overrides or (), plugin or ())
    if output is None or dry_run:
        sweeping.forecast(planned, output)
    else:
        sweeping.run(planned, output, workers, scheduler)


@app.command()
def methods(
    name: Annotated[str | None, typer.Argument(help="Show this one's settings.")] = None,
) -> None:
    """List the methods, or one method's settings."""
    from jaxbss.cli import catalogue

    print(catalogue.describe(name) if name else catalogue.overview())


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user's mistake gives one message and no traceback."""
    enable_compilation_cache()
    gc.set_threshold(_YOUNG_OBJECTS)
    with interrupts.stopping_at_once(), warnings.catch_warnings():
        warnings.simplefilter("always", SeparationWarning)
        warnings.showwarning = _show_warning
        try:
            app(
                _repeat_options(sys.argv[1:] if arguments is None else arguments),
                prog_name="jaxbss",
            )
        except (InputError, OSError, FloatingPointError) as error:
            _fail(error)
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and "out of memory" not in str(error).lower():
                raise
            _fail("There is not enough memory. Use fewer samples or channels, or free some.")
        finally:
            if arguments is None:
                gc.freeze()  # else the process walks through every object as it ends


def _fail(reason: object) -> NoReturn:
    print(f"Error: {reason}", file=sys.stderr)
    sys.exit(1)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def _repeat_options(arguments: list[str]) -> list[str]:
    """Turn `--estimates a b`, which a shell's `*.wav` gives, into Typer's one value per option."""
    repeated: list[str] = []
    for argument in arguments:
        if not argument.startswith("-") and repeated[-2:-1] in (["--references"], ["--estimates"]):
            repeated.append(repeated[-2])
        repeated.append(argument)
    return repeated
