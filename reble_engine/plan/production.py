"""What production holds in a model's table, and whether another tool has changed that."""

from reble_engine.contract.definitions import Definition
from reble_engine.contract.records import Publication, Record
from reble_engine.contract.tables import MAIN, TableState


def has_our_rows(table: TableState) -> bool:
    """Whether production has the rows that Reble last gave it. False where nothing shows that any more."""
    if _descends_from_ours(table):
        return True
    last = _last_publication(table)
    if last is None or not _left_ours(last):
        return False
    return (table.head.snapshot_id, last.after.snapshot_id) in table.compacted_from.items()


def _descends_from_ours(table: TableState) -> bool:
    """Whether production's snapshot is the one that Reble last published, or a compaction of it."""
    written, last = table.written(table.head.snapshot_id), _last_publication(table)
    if last is None:
        return written is not None and written.ours
    was_ours = written.ours if written else _left_ours(last)
    return was_ours and last.after.snapshot_id in table.same_rows(table.head.snapshot_id)


def foreign_change(table: TableState, schema_id: int | None = None) -> str | None:
    """`rows` or `columns`, if a publish in the schema `schema_id` would replace those of another tool."""
    if table.base_ref not in (MAIN, *table.refs):
        return None  # The publish creates the ref, and so replaces nothing.
    if (promoted := table.promoted_definition) and promoted.keeps_history:
        return None  # A build adds to the table as it is. One that does not is held for the history's sake.
    head = table.snapshots.get(table.head.snapshot_id or 0)
    if head and not has_our_rows(table) and (head.rows != 0 or table.promoted.fingerprint):
        return "rows"
    if schema_id is None or {schema_id, _our_schema(table)} & {table.head.schema_id, *table.same_columns}:
        return None
    return "columns"


def published_record(table: TableState | None) -> Record | None:
    """The record of the last publish, whatever other tools have done to the table since."""
    if table is None:
        return None
    last = _last_publication(table)
    return table.promoted.record or table.record(last.after.snapshot_id if last else table.head.snapshot_id)


def record_in_production(table: TableState | None) -> Record | None:
    """The record of production's rows. None if another tool may have changed the rows or columns."""
    is_ours = table is not None and _descends_from_ours(table) and _our_schema(table) == table.head.schema_id
    return published_record(table) if is_ours else None


def definition_if_unmodified(table: TableState) -> Definition | None:
    """The promoted definition of a table that no one else has written to since."""
    is_ours = table.record(table.head.snapshot_id) or has_our_rows(table) or _may_have_our_rows(table)
    return table.promoted_definition if is_ours else None


def _may_have_our_rows(table: TableState) -> bool:
    """Whether production is a compaction, of unknown rows, that has as many as were last published.

    Such a table stays a model, so that a refresh says why it is held and does not take it for a source.
    """
    head, last = table.snapshots.get(table.head.snapshot_id or 0), _last_publication(table)
    return bool(head and last and not is_writer_known(table) and _left_ours(last) and head.rows == last.rows)


def is_writer_known(table: TableState) -> bool:
    """Whether anything still shows which snapshot wrote production's rows, before any compaction."""
    head = table.head.snapshot_id
    return table.written(head) is not None or head in table.compacted_from


def other_tools_write(table: TableState) -> str:
    """The start of a sentence about a `foreign_change`, which claims no more than is known."""
    if has_our_rows(table) or is_writer_known(table):
        return f"Another tool has written to {table.name}"
    return f"Another tool has compacted {table.name} and expired its history, and may have written to it"


def is_unpublished(table: TableState) -> bool:
    """Whether this is a new model's table. Its empty seed is no answer to a query."""
    head = table.snapshots.get(table.head.snapshot_id or 0)
    return head is not None and head.seed and table.promoted.fingerprint is None


def _last_publication(table: TableState) -> Publication | None:
    ref = table.base_ref if table.base_ref in table.refs else MAIN
    return next((entry for entry in reversed(table.publications) if entry.base_ref == ref), None)


def _left_ours(entry: Publication) -> bool:
    """Whether a publish left the table with rows and columns that Reble had built."""
    return entry.after.fingerprint is not None and not entry.gives_back


def _our_schema(table: TableState) -> int | None:
    last, written = _last_publication(table), table.written(table.head.snapshot_id)
    if last and _left_ours(last):
        return last.after.schema_id
    return written.schema_id if written and written.ours else None
