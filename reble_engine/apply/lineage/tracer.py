"""Traces models of every kind: SQL, Python, CSV, and those that keep history."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from reble_engine.apply.engines import Engines
from reble_engine.compute.columns import find_column
from reble_engine.compute.lineage.cells import Cell, combine
from reble_engine.compute.lineage.trace import Trace, trace_query, untraced
from reble_engine.contract.data import VALIDITY, Columns
from reble_engine.contract.definitions import Definition, Language, Params
from reble_engine.contract.errors import LineageError, ModelError
from reble_engine.contract.lineage import ROWS, Role
from reble_engine.contract.names import listed
from reble_engine.contract.records import Version
from reble_engine.lake.lake import Lake
from reble_engine.plan.branches import Tables
from reble_engine.plan.params import Given, bind
from reble_engine.plan.production import is_unpublished, published_record
from reble_engine.project import order

_UNTRACED = {Language.PYTHON: "it is a Python model", Language.JINJA: "each build renders its SQL"}


@dataclass(frozen=True)
class Tracer:
    lake: Lake
    engines: Engines
    tables: Tables

    def in_production(self, key: str) -> Columns | None:
        table = self.tables.get(key)
        return None if table is None or is_unpublished(table) else self.lake.stored(table.head).columns

    def project(self, models: Mapping[str, Definition], now: float) -> dict[str, Trace]:
        """Each of `models` over the columns that its parents will have. None need be built."""
        traces: dict[str, Trace] = {}
        today = Given(logical_date=datetime.fromtimestamp(now, UTC).isoformat())
        for key in order({key: it.inputs for key, it in models.items()}):
            definition = models[key]
            inputs = {
                it: traces[it].columns if it in traces else self.in_production(it) for it in definition.inputs
            }
            given = bind(definition, today, published_record(self.tables.get(key)))
            params = {**given.params, **dict.fromkeys(given.missing)}
            stored = self._in_file(key, definition) or self.in_production(key)
            found = self.model(key, definition, params, inputs, stored)
            if given.missing and not found.unknown:
                # NULL stood in, and DuckDB drops a call that has one from its plan.
                reason = f"it has no value for {listed(f'${it}' for it in given.missing)}"
                found = untraced(reason, found.columns, inputs)
            traces[key] = found
        return traces

    def built(self, version: Version) -> Trace | None:
        """A snapshot, by the definition and the inputs that it records. None if it records none."""
        table = self.tables[version.table]
        record = table.record(version.snapshot_id)
        if record is None or (definition := table.definitions.get(record.fingerprint)) is None:
            return None
        read = {it.version.table: it.version for it in record.inputs}
        inputs = {key: self._as_read(read.get(key)) or self.in_production(key) for key in definition.inputs}
        return self.model(version.table, definition, record.params, inputs, self._as_read(version))

    def model(
        self,
        key: str,
        definition: Definition,
        params: Params,
        inputs: Mapping[str, Columns | None],
        stored: Columns | None,
    ) -> Trace:
        """`stored` are its table's columns, for where the query cannot tell them."""
        if definition.language.is_data and stored:
            return Trace(
                stored, dict.fromkeys((*(it.name for it in stored), ROWS), Cell(digest=definition.text))
            )
        if definition.language is not Language.SQL:
            return untraced(_UNTRACED.get(definition.language, "its file cannot be read"), stored, inputs)
        known = {name: columns for name, columns in inputs.items() if columns is not None}
        if unnamed := inputs.keys() - known.keys():
            return untraced(f"it reads {listed(sorted(unnamed))}, which has no table yet", stored, inputs)
        try:
            query = self.engines.query(key, definition, params)
            found = trace_query(self.engines.binder(definition), query, known)
        except (ModelError, LineageError) as error:
            return untraced(f"its query fails ({str(error).splitlines()[0].rstrip('.')})", stored, inputs)
        if found.unknown:
            columns = stored or found.columns if definition.keeps_history else found.columns or stored
            return untraced(found.unknown, columns, inputs)
        return _with_history(found, definition, stored or ()) if definition.keeps_history else found

    def _as_read(self, version: Version | None) -> Columns | None:
        table = self.tables.get(version.table) if version else None
        if version is None or table is None or table.uuid != version.uuid:
            return None
        return self.lake.stored(version).columns or None

    def _in_file(self, key: str, definition: Definition) -> Columns | None:
        if not definition.language.is_data:
            return None
        from reble_engine.compute.files import file_columns  # It imports Arrow.

        try:
            query = self.engines.query(key, definition, {})
            return file_columns(self.engines.binder(definition), query)
        except ModelError:
            return None


def _with_history(found: Trace, definition: Definition, stored: Columns) -> Trace:
    """Its table keeps columns that the query has lost. Under `kind: history`, any new value adds a row."""
    cells, added = dict(found.cells), VALIDITY if definition.keeps_versions else ()
    compared = [it.used_as(Role.CONDITIONAL) for it in cells.values()] if added else []
    cells[ROWS] = combine(
        [definition.replace_where, definition.key if added else ()], [cells[ROWS], *compared]
    )
    given = found.columns or ()
    columns = (*given, *(it for it in stored if not find_column((*given, *added), it.name)), *added)
    return replace(found, columns=columns, cells={it.name: Cell() for it in columns} | cells)
