import gc
import importlib.metadata
import os
import time
from pathlib import Path

import hypothesis
import pytest
import threadpoolctl

from tests.support import room

# Workers share a GPU, and JAX would give the first one most of it.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Compiling is most of the tests' time, and these cut it to a quarter. XLA_FLAGS= turns them off.
QUICK = "--xla_backend_optimization_level=0"
if importlib.metadata.version("jaxlib").startswith("0.10."):
    QUICK += " --xla_cpu_use_fusion_emitters=false --xla_llvm_disable_expensive_passes=true"
    QUICK += " --xla_cpu_parallel_codegen_split_count=1"
os.environ.setdefault("XLA_FLAGS", QUICK)
# A share of the cores for each worker, whose idle threads would otherwise spin on the others'.
if "PYTEST_XDIST_WORKER" in os.environ and hasattr(os, "sched_setaffinity"):
    CORES, WORKERS = sorted(os.sched_getaffinity(0)), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    if len(CORES) >= WORKERS:
        os.sched_setaffinity(
            0, CORES[int(os.environ["PYTEST_XDIST_WORKER"][2:]) % WORKERS :: WORKERS]
        )
        threadpoolctl.threadpool_limits(len(CORES) // WORKERS)

# Tracing makes so many objects that collecting them at the usual rate takes a tenth of the time.
gc.set_threshold(100_000, 50, 100)

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=10)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also the tests that compile most")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("thorough"):
        items[:] = [item for item in items if not item.get_closest_marker("thorough")]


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
    began, maps = time.monotonic(), Path("/proc/self/maps")
    yield
    compiled = time.monotonic() - began > 0.5
    if compiled and maps.exists() and maps.read_bytes().count(b"\n") > 48_000:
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
