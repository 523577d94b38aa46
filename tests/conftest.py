import importlib.metadata
import os
from pathlib import Path

import hypothesis
import pytest

from tests.support import room

# Workers share a GPU, and JAX would give the first one most of it.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Compiling is most of the tests' time, and this version's older code generator takes a third less.
if importlib.metadata.version("jaxlib").startswith("0.10."):
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=10)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """One cache for all workers and subprocesses, which also keeps the user's own untouched."""
    import jax

    folder = tmp_path_factory.getbasetemp()
    folder = str((folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "compiled")
    jax.config.update("jax_compilation_cache_dir", folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", folder)
        yield


@pytest.fixture(autouse=True)
def room_for_programs():
    """Linux allows a process 65,530 memory mappings, and the tests' own programs add up."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 50_000:
        import jax

        jax.clear_caches()


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings, which is not part of the project."""
    folder = Path(os.environ.get("JAXBSS_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no real data: set JAXBSS_DATA")
    return folder


@pytest.fixture(scope="session")
def scene():
    return room(2, 2)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder, and give its exit code, stdout and stderr."""
    from jaxbss.cli.app import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run
