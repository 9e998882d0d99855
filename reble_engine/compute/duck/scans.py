"""Which files of an input are read, and the SQL that reads them."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from reble_engine import sql
from reble_engine.compute.columns import place
from reble_engine.compute.duck import quoting
from reble_engine.compute.duck.types import sql_type
from reble_engine.contract.data import (
    PARTITION,
    SEQUENCE,
    ArrowReader,
    Column,
    Columns,
    EqualityDeletes,
    Inputs,
    Query,
    Scan,
    SelectablePart,
)
from reble_engine.contract.errors import LineageError


def plan_scans(query: Query, inputs: Inputs) -> dict[str, Scan]:
    """What to read of each input, leaving out the files that the query's filters rule out."""
    # Imported late, since a diff has no use for SQLGlot.
    from reble_engine.sql.conditions import conditions

    try:
        where = conditions(query, {key: relation.columns for key, relation in inputs.items()})
    except sql.SqlError as error:
        raise LineageError(f"{place(query, error.line)}: {error.message}") from error
    return {key: relation.scan(where.get(key, ())) for key, relation in inputs.items()}


@dataclass(frozen=True)
class ScanSql:
    """Writes queries for a scan's rows. Their columns are `c0`, `c1` and so on, in Iceberg's types."""

    stream: Callable[[Sequence[Callable[[], ArrowReader]]], str]
    """Gives the name of a table that streams some parts."""
    table: Columns
    """All of the table's columns."""

    def surviving(self, columns: Columns, scan: Scan) -> str:
        """The rows that no equality delete removes."""
        if not scan.deletes:
            return self._rows(columns, scan)
        keys = (key for deletes in scan.deletes for key in deletes.keys)
        read = tuple(dict.fromkeys((*columns, *keys, SEQUENCE, PARTITION)))
        rows = self._rows(read, scan)
        if scan.parts:
            # DuckDB takes a stream for one row, and would hold the table in memory in place of the deletes.
            rows += f" UNION ALL ({_nulls(read)} FROM range({2**40}) LIMIT (SELECT 0))"
        joins = (self._anti_join(read, deletes, f"d{n}") for n, deletes in enumerate(scan.deletes))
        items = ", ".join(f"data.c{index}" for index in range(len(columns)))
        return f"SELECT {items} FROM ({rows}) AS data {' '.join(joins)}"

    def _anti_join(self, read: Columns, deletes: EqualityDeletes, alias: str) -> str:
        keys = deletes.keys if deletes.everywhere else (*deletes.keys, PARTITION)
        items = ", ".join(f"{_leaf(key, f'c{index}')} AS k{index}" for index, key in enumerate(keys))
        # Only a key's last delete matters. Without this, a key that is often upserted would join as a square.
        rows = self._rows((*keys, SEQUENCE), deletes.rows)
        latest = f"SELECT {items}, max(c{len(keys)}) AS latest FROM ({rows}) GROUP BY ALL"
        matches = " AND ".join(
            f"{_leaf(key, f'data.c{read.index(key)}')} IS NOT DISTINCT FROM {alias}.k{index}"
            for index, key in enumerate(keys)
        )
        return (
            f"ANTI JOIN ({latest}) AS {alias} ON {matches} AND data.c{read.index(SEQUENCE)} < {alias}.latest"
        )

    def _rows(self, columns: Columns, scan: Scan) -> str:
        selects = [_stamped(columns, scan)] if scan.files else []
        parts: Sequence[object] = scan.parts
        if selected := [part.select(columns) for part in parts if isinstance(part, SelectablePart)]:
            selects.append(by_position(columns, self.stream(selected), columns))
        if whole := [part for part in scan.parts if not isinstance(part, SelectablePart)]:
            selects.append(by_position(columns, self.stream(whole), self.table))
        return " UNION ALL ".join(selects) or f"{_nulls(columns)} LIMIT 0"


def by_field_id(columns: Columns, scan: Scan) -> str:
    """A table function that reads `scan.files` by field id, as columns `c0`, `c1` and so on."""
    schema = ", ".join(
        f"{column.field_id}: {{name: 'c{index}', type: {quoting.literal(sql_type(column))}, "
        "default_value: NULL}"
        for index, column in enumerate(columns)
    )
    return f"read_parquet({file_list(scan)}, schema = MAP {{{schema}}}, hive_partitioning = false)"


def by_position(columns: Columns, source: str, held: Columns) -> str:
    """A query for `columns` of `source`, which has the columns `held` in order under whatever names."""
    labels = {column: f"s{index}" for index, column in enumerate(held)}
    casts = (f"CAST({labels[it]} AS {sql_type(it)}) AS c{index}" for index, it in enumerate(columns))
    return f"SELECT {', '.join(casts)} FROM {source} AS source({', '.join(labels.values())})"


def file_list(scan: Scan) -> str:
    return quoting.literals(_escaped(scan))


def patterns(scan: Scan) -> Iterator[str]:
    """Each path that DuckDB opens or expands to read `scan`."""
    for one in (scan, *(deletes.rows for deletes in scan.deletes)):
        yield from (*one.files, *_escaped(one))


def _escaped(scan: Scan) -> list[str]:
    """DuckDB takes a local path as a glob, so `data[1]/x` would read `data1/x`."""
    if scan.filesystem is not None:
        return list(scan.files)
    return [re.sub(r"[*?\[]", r"[\g<0>]", file) for file in scan.files]


def _stamped(columns: Columns, scan: Scan) -> str:
    """A query for `columns` of `scan.files`. Those of a stamp come last, and are in no file."""
    stored = tuple(column for column in columns if column not in (SEQUENCE, PARTITION))
    items = ["*"]
    for index, column in enumerate(columns[len(stored) :], len(stored)):
        stamps = (scan.stamps[file] for file in scan.files)
        values = [stamp.sequence if column == SEQUENCE else stamp.partition for stamp in stamps]
        items.append(f"({values}::BIGINT[])[file_index::BIGINT + 1] AS c{index}")
    return f"SELECT {', '.join(items)} FROM {by_field_id(stored, scan)}"


def _nulls(columns: Columns) -> str:
    return f"SELECT {', '.join(f'NULL::{sql_type(it)} AS c{index}' for index, it in enumerate(columns))}"


def _leaf(key: Column, value: str) -> str:
    """The key inside the structs that lead to it. A key that is itself nested is compared whole."""
    if key.type == "struct" and len(key.children) == 1:
        return _leaf(key.children[0], f"struct_extract_at({value}, 1)")
    return value
