"""The finished runs of a sweep's folder, in a database that a kill at any moment leaves whole."""

import contextlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from jaxbss.errors import InputError, listed
from jaxbss.sweep.grid import Point

FORMAT, VERSION = "jaxbss sweep", 1
FAILED = "failed"
_DATABASE = "runs.sqlite"
FIGURES = "figure_[0-9]*.p[nd][gf]"
_OUTPUTS = ("results.csv", "summary.csv", "sweep.json", FIGURES)
_SCHEMA = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS runs (
    scene TEXT, seed INTEGER, method TEXT, failed INTEGER, outcome TEXT,
    PRIMARY KEY (scene, seed, method)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS points (digest TEXT PRIMARY KEY, name TEXT, settings TEXT);
CREATE TABLE IF NOT EXISTS columns (name TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS environments (description TEXT PRIMARY KEY);
PRAGMA user_version = {VERSION};
COMMIT;
"""

Outcome = dict[str, Any]


class Row(NamedTuple):
    """A run, by the digests of its scene and method, and its scores, time and status."""

    scene: str
    seed: int
    method: str
    outcome: Outcome


class Store(NamedTuple):
    """An open database."""

    connection: sqlite3.Connection

    def describe(self, points: Iterable[Point]) -> None:
        """Keep what each digest stands for, which a later config may no longer say."""
        rows = ((p.digest, p.name, json.dumps(p.values, default=str)) for p in points)
        with self.connection:
            self.connection.executemany("INSERT OR IGNORE INTO points VALUES (?, ?, ?)", rows)

    def add(self, rows: list[Row]) -> None:
        """Save all of `rows`, or none."""
        values = ((*row[:3], row.outcome["status"] == FAILED, json.dumps(row[3])) for row in rows)
        with self.connection:
            self.connection.executemany("INSERT OR REPLACE INTO runs VALUES (?,?,?,?,?)", values)
            names = {(name,) for row in rows for name in row.outcome}
            self.connection.executemany("INSERT OR IGNORE INTO columns VALUES (?)", names)

    def columns(self) -> set[str]:
        """The keys that any outcome has."""
        return {name for (name,) in self.connection.execute("SELECT name FROM columns")}

    def note(self, environment: dict[str, Any]) -> None:
        """Record versions and a device with which runs are made."""
        with self.connection:
            query = "INSERT OR IGNORE INTO environments VALUES (?)"
            self.connection.execute(query, (json.dumps(environment),))

    def notes(self) -> list[dict[str, Any]]:
        """All that were recorded."""
        return [json.loads(row[0]) for row in self.connection.execute("SELECT * FROM environments")]

    def counts(self, scene: str, seeds: range) -> dict[str, int]:
        """At how many of the `seeds` each method has run on that scene and not failed."""
        query = "SELECT method, count(*) FROM runs WHERE scene = ? AND seed BETWEEN ? AND ?"
        query += " AND NOT failed GROUP BY method"
        return dict(self.connection.execute(query, (scene, seeds[0], seeds[-1])))

    def finished(self, scene: str, seed: int) -> set[str]:
        """The methods that have run on that scene and not failed."""
        query = "SELECT method FROM runs WHERE scene = ? AND seed = ? AND NOT failed"
        return {method for (method,) in self.connection.execute(query, (scene, seed))}

    def outcomes(self, scene: str, seeds: range) -> Iterator[tuple[int, str, str]]:
        """The seed, method and JSON outcome of each run on that scene, by seed."""
        query = "SELECT seed, method, outcome FROM runs WHERE scene = ? AND seed BETWEEN ? AND ?"
        return self.connection.execute(f"{query} ORDER BY seed", (scene, seeds[0], seeds[-1]))


@contextlib.contextmanager
def opened(folder: Path | None, writing: bool) -> Iterator[Store]:
    """The store in `folder`. If there is none, it is made only for `writing`."""
    with contextlib.ExitStack() as stack:
        path: Any = ":memory:"
        if folder is not None:
            _check_is_ours(folder)
            if writing:
                folder.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(filelock.FileLock(folder / ".lock", timeout=0))
                except filelock.Timeout:
                    raise InputError(f"Another sweep is running in {folder}.") from None
            if writing or (folder / _DATABASE).exists():
                path = folder / _DATABASE
        try:
            connection = stack.enter_context(contextlib.closing(sqlite3.connect(path)))
            check_version(connection.execute("PRAGMA user_version").fetchone()[0], path)
            connection.executescript(_SCHEMA)
            yield Store(connection)
        except sqlite3.DatabaseError as error:
            raise InputError(f"Cannot use {path}: {error}.") from None


def check_version(version: int, path: Path) -> None:
    """Refuse what a later release wrote."""
    if version > VERSION:
        raise InputError(f"{path} has format version {version}. Upgrade jaxbss to open it.")


def _check_is_ours(folder: Path) -> None:
    found = [path.name for pattern in _OUTPUTS for path in sorted(folder.glob(pattern))]
    if found and not (folder / _DATABASE).exists():
        raise InputError(
            f"{folder} has {listed(found)}, but no {_DATABASE} of a sweep. Choose another folder."
        )
