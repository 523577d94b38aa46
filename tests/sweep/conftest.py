from pathlib import Path

import pytest

from jaxbss.sweep import Sweep


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    """Write `config.yaml` in an empty working folder, and read it."""
    monkeypatch.chdir(tmp_path)

    def of(text, *overrides, plugins=()):
        Path("config.yaml").write_text(text, "utf-8")
        return Sweep("config.yaml", overrides, plugins)

    return of
