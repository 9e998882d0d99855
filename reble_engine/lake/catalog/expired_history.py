"""What another tool did to a model's table in snapshots that have since expired.

A compaction shows that rows were rewritten, but not whose they were. The table's earlier metadata files
still list the snapshots that came before it.
"""

from collections.abc import Iterable, Iterator

from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Operation

from reble_engine.contract.errors import RebleError
from reble_engine.contract.tables import TableState
from reble_engine.lake.catalog import metadata_files
from reble_engine.lake.catalog.connection import Connection


def compacted_from(table: Table, state: TableState, connection: Connection) -> dict[int, int]:
    """By a base ref's head, the last published snapshot, where only expired history links the two."""
    found = {}
    for ref, published in {it.base_ref: it.after.snapshot_id for it in state.publications}.items():
        head = state.ref(ref)
        if head is None or published is None or state.written(head):
            continue
        same_rows = [it for it in state.same_rows(head) if it is not None]
        if published not in same_rows and _leads_to(published, same_rows[-1], _earlier(table, connection)):
            found[head] = published
    return found


def _leads_to(wanted: int, start: int, versions: Iterable[TableMetadata]) -> bool:
    """Whether `versions`, the newest first, show nothing but compactions from `wanted` up to `start`."""
    at = start
    for metadata in versions:
        while snapshot := metadata.snapshot_by_id(at):
            if snapshot.summary is None or snapshot.summary.operation != Operation.REPLACE:
                return False
            if snapshot.parent_snapshot_id is None:
                break  # pyiceberg clears the id when it expires the parent, so an earlier version has it.
            at = snapshot.parent_snapshot_id
            if at == wanted:
                return True
    return False


def _earlier(table: Table, connection: Connection) -> Iterator[TableMetadata]:
    """The table's earlier metadata, the newest first. A file that is gone or unreadable is left out."""
    for entry in reversed(table.metadata.metadata_log):
        try:
            yield _read(table, entry.metadata_file, connection)
        except RebleError as error:
            if error.retryable:
                raise


def _read(table: Table, location: str, connection: Connection) -> TableMetadata:
    return connection.call(
        f"read {location}", lambda: metadata_files.parse(metadata_files.read_text(table.io, location))
    )
