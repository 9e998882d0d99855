"""A table as one look at the catalog found it. Plans are pure functions of these values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from reble_engine.contract.definitions import Definition
from reble_engine.contract.records import Position, Promoted, Publication, Record, Version

MAIN = "main"


@dataclass(frozen=True)
class Snapshot:
    snapshot_id: int
    parent_id: int | None
    schema_id: int | None
    timestamp_ms: int
    compaction: bool = False
    record: Record | None = None
    seed: bool = False
    ours: bool = False
    """Written by any release of Reble, with a record or without."""
    rows: int | None = None
    size_bytes: int | None = None
    has_deletes: bool = False
    sequence: int = 0
    copy_of: int | None = None
    """The branch's snapshot whose files a publish put into this one."""
    adds_rows: bool = True
    """True too where its summary does not say."""
    appends: bool = False
    """It has every row of its parent."""


@dataclass(frozen=True)
class Ref:
    snapshot_id: int
    is_tag: bool = False


@dataclass(frozen=True)
class TableState:
    key: str
    name: str
    """`namespace.table` as the catalog spells it."""
    uuid: str
    schema_id: int
    spec_id: int = 0
    sort_order_id: int = 0
    refs: Mapping[str, Ref] = field(default_factory=dict)
    snapshots: Mapping[int, Snapshot] = field(default_factory=dict)
    definitions: Mapping[str, Definition] = field(default_factory=dict)
    promotions: Mapping[str, Promoted] = field(default_factory=dict)
    """By base ref."""
    publications: tuple[Publication, ...] = ()
    """The oldest first."""
    base_ref: str = MAIN
    """The ref that stands for production. A table that lacks it is read at main."""
    same_columns: frozenset[int] = frozenset()
    """Other schemas that differ from the current one only in comments, or in allowing NULL."""
    project: str | None = None
    """The own namespace, in lower case, of the project that builds it. None if Reble has never built it."""
    compacted_from: Mapping[int, int] = field(default_factory=dict)
    """By a head, the snapshot that it is a compaction of, where the links between them have expired."""

    def ref(self, name: str) -> int | None:
        found = self.refs.get(name)
        return found.snapshot_id if found else None

    def at(self, snapshot_id: int) -> Version:
        """A snapshot in the schema that it was written with."""
        schema_id = self.snapshots[snapshot_id].schema_id
        return Version(self.key, self.uuid, snapshot_id, self.schema_id if schema_id is None else schema_id)

    @property
    def head(self) -> Version:
        """What production's readers see."""
        if self.base_ref != MAIN and self.base_ref in self.refs:
            return self.at(self.refs[self.base_ref].snapshot_id)
        return Version(self.key, self.uuid, self.ref(MAIN), self.schema_id)

    @property
    def promoted(self) -> Promoted:
        return self.promotions.get(self.base_ref) or self.promotions.get(MAIN) or Promoted()

    @property
    def promoted_definition(self) -> Definition | None:
        return self.definitions.get(self.promoted.fingerprint or "")

    @property
    def position(self) -> Position:
        head, promoted = self.head, self.promoted
        layout = (self.spec_id, self.sort_order_id)
        return Position(head.snapshot_id, head.schema_id, *layout, promoted.fingerprint, promoted.commit)

    @property
    def history(self) -> list[Publication]:
        """The publications to the base ref, the oldest first."""
        return [entry for entry in self.publications if entry.base_ref == self.base_ref]

    def same_rows(self, snapshot_id: int | None) -> Iterator[int | None]:
        """`snapshot_id`, then each earlier snapshot that it is only a compaction or a copy of."""
        yield snapshot_id
        while snapshot_id is not None and snapshot_id in self.snapshots:
            snapshot = self.snapshots[snapshot_id]
            snapshot_id = snapshot.parent_id if snapshot.compaction else snapshot.copy_of
            if snapshot_id is None:
                return
            yield snapshot_id

    def unmoved(self, then: Version, now: Version) -> bool:
        """Whether `now` has the rows and columns that `then` had."""
        same_table = then.uuid == now.uuid and then.schema_id == now.schema_id
        return same_table and then.snapshot_id in self.same_rows(now.snapshot_id)

    def written(self, snapshot_id: int | None) -> Snapshot | None:
        """The snapshot that wrote the rows of `snapshot_id`, before any compaction, unless it has expired."""
        chain = (self.snapshots.get(it or 0) for it in self.same_rows(snapshot_id))
        return next((it for it in chain if it and not it.compaction), None)

    def record(self, snapshot_id: int | None) -> Record | None:
        written = self.written(snapshot_id)
        return written.record if written else None
