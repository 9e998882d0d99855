"""What another tool did to a model's table in snapshots that have since expired.

A compaction shows that rows were rewritten, but not whose they were. The table's earlier metadata files
still list the snapshots that came before it. Each commit pushes one of those files out, so our next commit
writes down what they showed.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping

from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Operation
from pyiceberg.table.update import SetPropertiesUpdate, TableUpdate

from reble_engine.contract.errors import RebleError
from reble_engine.contract.tables import TableState

_COMPACTED_FROM = "reble.compacted-from"


class ExpiredHistory:
    """Of one table. `read` gives the metadata in a file."""

    def __init__(self, read: Callable[[str], TableMetadata]) -> None:
        self._read = read
        self._answers: dict[tuple[int, int], int | None] = {}
        self._found: dict[int, int] = {}

    def compacted_from(self, state: TableState, metadata: TableMetadata) -> dict[int, int]:
        """By a base ref's head, whose rows it holds, where only expired history shows that.

        That is the last published snapshot, or another writer's. A head is left out if nothing shows which.
        """
        found = {}
        for ref, published in {it.base_ref: it.after.snapshot_id for it in state.publications}.items():
            head = state.ref(ref)
            if head is None or published is None or state.written(head) or published in state.same_rows(head):
                continue
            if (head, published) not in self._answers:
                self._answers[head, published] = self._origin(head, published, state, metadata)
            if (origin := self._answers[head, published]) is not None:
                found[head] = origin
        self._found = found
        return found

    def to_store(self, metadata: TableMetadata) -> list[TableUpdate]:
        """What keeps the last answer of `compacted_from` in the table, if it is not there yet."""
        if self._found.items() <= _stored(metadata).items():
            return []
        return [SetPropertiesUpdate(updates={_COMPACTED_FROM: json.dumps(list(self._found.items()))})]

    def _origin(self, head: int, published: int, state: TableState, metadata: TableMetadata) -> int | None:
        known = _stored(metadata) | {published: published}
        chain = [it for it in state.same_rows(head) if it is not None]
        origin = next((known[it] for it in chain if it in known), None)
        return origin or _origin_of(chain[-1], known, self._earlier(metadata))

    def _earlier(self, metadata: TableMetadata) -> Iterator[TableMetadata]:
        """The table's earlier metadata, the newest first. A file that is gone or unreadable is left out."""
        for entry in reversed(metadata.metadata_log):
            try:
                yield self._read(entry.metadata_file)
            except RebleError as error:
                if error.retryable:
                    raise


def _stored(metadata: TableMetadata) -> dict[int, int]:
    return dict(json.loads(metadata.properties.get(_COMPACTED_FROM, "[]")))


def _origin_of(start: int, known: Mapping[int, int], versions: Iterable[TableMetadata]) -> int | None:
    """Follow compactions back from `start`, to a write or a `known` snapshot. `versions` go newest first."""
    at = start
    for metadata in versions:
        while snapshot := metadata.snapshot_by_id(at):
            if snapshot.summary is None or snapshot.summary.operation != Operation.REPLACE:
                return at
            if snapshot.parent_snapshot_id is None:
                break  # pyiceberg clears the id when it expires the parent, so an earlier version has it.
            at = snapshot.parent_snapshot_id
            if at in known:
                return known[at]
    return None
