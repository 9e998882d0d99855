"""Iceberg's table metadata, reduced to the value that plans are made from."""

from collections.abc import Mapping
from dataclasses import replace

from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import SnapshotRefType
from pyiceberg.table.snapshots import Operation
from pyiceberg.table.snapshots import Snapshot as IcebergSnapshot

from reble_engine import sql
from reble_engine.contract.data import Column
from reble_engine.contract.definitions import Definition, Language
from reble_engine.contract.records import Position, Promoted, Record
from reble_engine.contract.tables import Ref, Snapshot, TableState
from reble_engine.lake.catalog import stored
from reble_engine.lake.catalog.connection import Connection
from reble_engine.lake.catalog.schemas import shape, to_columns


def table_state(table: Table, connection: Connection) -> TableState:
    """What Reble stored under another name is left out, so a renamed or copied table is nobody's model."""
    name, metadata = ".".join(table.name()), table.metadata
    definitions = {
        old: it
        for old, it in todays_definitions(name, metadata, connection).items()
        if _is_named(name, it.name)
    }
    state = TableState(
        key=name.lower(),
        name=name,
        uuid=str(metadata.table_uuid),
        schema_id=metadata.current_schema_id,
        spec_id=metadata.default_spec_id,
        sort_order_id=metadata.default_sort_order_id,
        refs={
            ref_name: Ref(ref.snapshot_id, ref.snapshot_ref_type == SnapshotRefType.TAG)
            for ref_name, ref in metadata.refs.items()
        },
        snapshots={snapshot.snapshot_id: _snapshot(snapshot, name) for snapshot in metadata.snapshots},
        definitions=definitions,
        promotions={
            ref: it
            for ref, it in stored.read_promotions(metadata.properties, name).items()
            if definitions.keys() & {it.fingerprint, *it.earlier[-1:]}
            and (it.record is None or it.record.base.table == name.lower())
        },
        publications=tuple(
            it
            for it in stored.read_publications(metadata.properties, name)
            if definitions.keys() & {it.before.fingerprint, it.after.fingerprint}
        ),
        same_columns=_same_columns(metadata),
    )
    if definitions or any(it.ours for it in state.snapshots.values()):
        state = replace(state, project=stored.read_project(metadata.properties, state.key))
    renewed = {old: it.fingerprint for old, it in state.definitions.items()}
    return state if all(old == new for old, new in renewed.items()) else _renew(state, renewed)


def todays_definitions(table: str, metadata: TableMetadata, connection: Connection) -> dict[str, Definition]:
    """Each stored definition as this release would make it, so that an upgrade makes nothing look edited.

    They are keyed by the fingerprint under which they are stored.
    """
    return {
        it.fingerprint: _as_of_today(it, table, metadata, connection)
        for it in stored.read_definitions(metadata.properties, table)
    }


def _as_of_today(
    definition: Definition, table: str, metadata: TableMetadata, connection: Connection
) -> Definition:
    """One that was stored without its result settings or its code is given the project's."""
    is_current = definition.fingerprint.partition(":")[0] == sql.scheme_of(definition)
    settings = connection.settings
    if definition.language is Language.PYTHON and not definition.code:
        definition = connection.with_code(definition, _built_at(definition, table, metadata))
        is_current = False
    if definition.settings is None:
        definition = replace(definition, settings=settings if definition.language is Language.SQL else {})
        is_current = is_current and not definition.settings
    try:
        return definition if is_current else replace(definition, fingerprint=sql.fingerprint(definition))
    except sql.SqlError:
        return definition


def _built_at(definition: Definition, table: str, metadata: TableMetadata) -> str | None:
    """The git commit from which `definition` built main's rows, or else its latest ones."""
    head = metadata.current_snapshot_id
    for snapshot in sorted(metadata.snapshots, key=lambda it: (it.snapshot_id != head, -it.timestamp_ms)):
        record = _snapshot(snapshot, table).record
        if record and record.fingerprint == definition.fingerprint:
            return record.commit
    return None


def _is_named(table: str, model: str) -> bool:
    return table.rpartition(".")[2].lower() == model.rpartition(".")[2].lower()


def _snapshot(snapshot: IcebergSnapshot, table: str) -> Snapshot:
    summary = snapshot.summary.additional_properties if snapshot.summary else {}
    rows, size = summary.get("total-records"), summary.get("total-files-size")
    record = stored.read_record(summary, table)
    if record:
        ours = record.base.table == table.lower()
        if not record.started_at:
            # The first release did not say when its inputs were read. It was just before this.
            inputs = (replace(it, read_at=snapshot.timestamp_ms / 1000) for it in record.inputs)
            record = replace(record, inputs=tuple(inputs))
    else:
        ours = _is_named(table, summary[stored.MODEL]) if stored.MODEL in summary else stored.SEED in summary
    return Snapshot(
        snapshot_id=snapshot.snapshot_id,
        parent_id=snapshot.parent_snapshot_id,
        schema_id=snapshot.schema_id,
        timestamp_ms=snapshot.timestamp_ms,
        compaction=snapshot.summary is not None and snapshot.summary.operation == Operation.REPLACE,
        appends=snapshot.summary is not None and snapshot.summary.operation == Operation.APPEND,
        record=record if ours else None,
        seed=ours and stored.SEED in summary,
        ours=ours,
        rows=int(rows) if rows else None,
        size_bytes=int(size) if size else None,
        has_deletes=summary.get("total-delete-files", "0") != "0",
        adds_rows=summary.get("added-records", "0") != "0" or rows is None,
        sequence=snapshot.sequence_number or 0,
        copy_of=int(source) if record and (source := summary.get("source-snapshot-id")) else None,
    )


def _same_columns(metadata: TableMetadata) -> frozenset[int]:
    """Worked out only where someone may have changed the schema since Reble last wrote main."""
    head = metadata.current_snapshot()
    is_ours = head is not None and head.summary is not None and head.summary[stored.MODEL] is not None
    if len(metadata.schemas) == 1 or (head and is_ours and head.schema_id == metadata.current_schema_id):
        return frozenset()

    def columns(schema: Schema) -> list[Column]:
        return [shape(column) for column in to_columns(schema)]

    current = columns(metadata.schema())
    return frozenset(it.schema_id for it in metadata.schemas if columns(it) == current)


def _renew(state: TableState, renewed: Mapping[str, str]) -> TableState:
    """`state` with each old fingerprint replaced by its new one."""

    def new(fingerprint: str | None) -> str | None:
        return fingerprint and renewed.get(fingerprint, fingerprint)

    def record(old: Record | None) -> Record | None:
        if old is None:
            return None
        fingerprint = renewed.get(old.fingerprint, old.fingerprint)
        return replace(old, fingerprint=fingerprint, started_from=new(old.started_from))

    def promoted(old: Promoted) -> Promoted:
        earlier, reverted = (
            tuple(renewed.get(it, it) for it in each) for each in (old.earlier, old.reverted)
        )
        return replace(
            old,
            fingerprint=new(old.fingerprint),
            earlier=earlier,
            reverted=reverted,
            record=record(old.record),
        )

    def position(old: Position) -> Position:
        return replace(old, fingerprint=new(old.fingerprint))

    return replace(
        state,
        snapshots={number: replace(it, record=record(it.record)) for number, it in state.snapshots.items()},
        definitions={it.fingerprint: it for it in state.definitions.values()},
        promotions={ref: promoted(old) for ref, old in state.promotions.items()},
        publications=tuple(
            replace(old, before=position(old.before), after=position(old.after)) for old in state.publications
        ),
    )
