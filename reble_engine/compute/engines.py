"""Hands out engines by name. Each is imported and started when it is first needed."""

import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from reble_engine.config import Config
from reble_engine.contract.cancellation import Cancellation
from reble_engine.contract.data import Columns, Engine, Inputs, Inspector, Query
from reble_engine.contract.definitions import Language
from reble_engine.contract.errors import ConfigError, ModelError
from reble_engine.contract.results import QueryData

if TYPE_CHECKING:
    from reble_engine.compute.duck import DuckEngine
    from reble_engine.compute.incremental import Updater
    from reble_engine.project.dbt.engine import Renderer

# One query already uses every core. The others fill the gaps while it plans, finishes and commits.
_JOBS = {"duckdb": 2 if (os.cpu_count() or 1) <= 2 else 3, "spark": 4}


class _SqlEngine(Engine, Inspector, Protocol):
    def close(self) -> None: ...


class Compute:
    """Safe to call from several threads."""

    def __init__(
        self, config: Config, cancellation: Cancellation, warn: Callable[[str], None] = lambda _: None
    ) -> None:
        self._warn = warn
        self._config = config
        self._cancellation = cancellation
        self._lock = threading.Lock()
        self._duckdb: DuckEngine | None = None
        self._spark: _SqlEngine | None = None
        self._renderer: Renderer | None = None

    @property
    def duckdb(self) -> "DuckEngine":
        with self._lock:
            if self._duckdb is None:
                from reble_engine.compute.duck import DuckEngine

                self._duckdb = DuckEngine(self._config, self._cancellation)
            return self._duckdb

    def engine(self, name: str, language: Language = Language.SQL) -> Engine:
        if language.is_data:
            return self.files()
        if language is Language.JINJA:
            return self._jinja_engine(name)
        if language is Language.PYTHON:
            from reble_engine.compute.python import PythonEngine

            return PythonEngine(self.duckdb, self._config, self._cancellation)
        if language is not Language.SQL:
            raise ModelError(f"No engine builds {language} models.")
        return self._sql_engine(name)

    def files(self, table: Columns | None = None) -> Engine:
        """Reads `query.file`. With `table`, the rows get those columns, so that they can be added to it."""
        from reble_engine.compute.files import FileEngine

        return FileEngine(self.duckdb, self._cancellation, self._warn, table)

    def updater(self) -> "Updater":
        from reble_engine.compute.incremental import Updater

        return Updater(self.duckdb)

    def stamp(self, name: str) -> str:
        """The engine's name, with the version of the DuckDB that gives a query its meaning."""
        import duckdb

        return f"{_known(name)} {duckdb.__version__}"

    def inspector(self, name: str) -> Inspector:
        return self._sql_engine(name)

    def select(self, query: Query, inputs: Inputs, limit: int) -> QueryData:
        """The first `limit` rows of a query that can read `inputs` and nothing else."""
        from reble_engine.compute.duck import select

        return select(self._config, self._cancellation, query, inputs, limit)

    def default_jobs(self, name: str) -> int:
        """How many models to build side by side."""
        return _JOBS[_known(name)]

    def close(self) -> None:
        with self._lock:
            started = [it.close for it in (self._renderer, self._duckdb, self._spark) if it is not None]
            self._renderer = self._duckdb = self._spark = None
        for close in started:
            close()

    def _jinja_engine(self, name: str) -> Engine:
        from reble_engine.project.dbt.engine import JinjaEngine, Renderer

        with self._lock:
            renderer = self._renderer = self._renderer or Renderer(self._config, self._cancellation)
        return JinjaEngine(renderer, self.duckdb, self._sql_engine(name))

    def _sql_engine(self, name: str) -> _SqlEngine:
        if _known(name) == "duckdb":
            return self.duckdb
        with self._lock:
            if self._spark is None:
                from reble_engine.compute.spark import SparkEngine

                self._spark = SparkEngine(self._config, self._cancellation)
            return self._spark


def _known(name: str) -> str:
    if name not in _JOBS:
        raise ConfigError(f"There is no engine called {name!r}. Use {' or '.join(_JOBS)}.")
    return name
