"""What a publish writes to each table: where it moves, and the entry that remembers the move."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from reble_engine.contract.causes import Cause
from reble_engine.contract.records import Position, Promoted, Publication, Reason
from reble_engine.contract.results import LogEntry
from reble_engine.contract.tables import TableState
from reble_engine.plan.branches import Branch, Tables
from reble_engine.plan.production import foreign_change

_EARLIER_KEPT = 50
_SLICES_KEPT = 50
"""A property has little room. A slice that production forgets is only filled once more."""


@dataclass(frozen=True)
class Publishing:
    """How a verb publishes."""

    in_part: bool = False
    """Publish the chains that passed. Otherwise any failure keeps everything out of production."""
    overwrite: Collection[str] = ()
    resumes: Publication | None = None
    """The publish that this one finishes."""
    first_night: str | None = None
    undoes: Mapping[str, Publication] = field(default_factory=dict)
    """For a rollback, each table's entry for the publish that it undoes."""
    restores: Mapping[str, Position] = field(default_factory=dict)
    """Tables that go back to a snapshot which they had before, and need no build."""
    accepted: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each table, the failed checks that it is published past."""
    reason: str | None = None
    approved_by: str | None = None

    @property
    def undone_id(self) -> str | None:
        return next((entry.publish_id for entry in self.undoes.values()), None)


def plan_moves(tables: Tables, branch: Branch, keys: Collection[str], how: Publishing) -> dict[str, Position]:
    """Where each table goes, in the order of the commits."""
    moves = {}
    for key in keys:
        built, promoted = branch.built[key], tables[key].promoted
        record, version = built.record, built.version
        commit = promoted.commit if record.fingerprint == promoted.fingerprint else record.commit
        if key in how.undoes:
            commit = how.undoes[key].before.commit
        layout = (record.spec_id, record.sort_order_id)
        moves[key] = Position(version.snapshot_id, version.schema_id, *layout, record.fingerprint, commit)
    return moves | dict(how.restores)


def publish_id(tables: Tables, moves: Collection[str], how: Publishing, new_id: str) -> tuple[str, int]:
    """The publish's id, and its number of tables. A retry keeps the id, so one rollback undoes it all."""
    resumed = how.resumes.publish_id if how.resumes else None
    done = {
        key for key, table in tables.items() if any(it.publish_id == resumed for it in table.publications)
    }
    if resumed is None or done.intersection(moves):
        return new_id, len(moves)
    return resumed, len(done) + len(moves)


def entry_for(table: TableState, shared: Publication, after: Position, how: Publishing) -> Publication:
    """One table's entry for a publish. `shared` has the fields that are the same on all of its tables."""
    snapshot, head = table.snapshots.get(after.snapshot_id or 0), table.head.snapshot_id
    restores = table.key in how.restores
    return replace(
        shared,
        before=table.position,
        after=after,
        rows=rows_at(table, after),
        overwrote=head if not restores and foreign_change(table, after.schema_id) else None,
        gives_back=restores and how.undoes[table.key].overwrote is not None,
        copy_of=after.snapshot_id if snapshot and not restores and snapshot.parent_id != head else None,
        commit_holds=_commit_holds(table, after),
    )


def _commit_holds(table: TableState, after: Position) -> bool | None:
    """As the build of this definition at this commit found, which may be that of an earlier publish."""
    record, wanted = table.record(after.snapshot_id), (after.fingerprint, after.commit)
    found = [
        it.commit_holds for it in table.publications if (it.after.fingerprint, it.after.commit) == wanted
    ]
    found += [record.commit_holds] if record and (record.fingerprint, record.commit) == wanted else []
    return next((it for it in reversed(found) if it is not None), None)


def promoted_after(table: TableState, after: Position, first_night: str | None) -> Promoted:
    before, record = table.promoted, table.record(after.snapshot_id)
    checkout = record.checkout if record and record.reason is Reason.EDITED else None
    earlier = [it for it in (*before.earlier, before.fingerprint) if it and it != after.fingerprint]
    is_same, undone = after.fingerprint == before.fingerprint, _ran_since(before, after.fingerprint)
    return Promoted(
        fingerprint=after.fingerprint,
        commit=after.commit,
        earlier=tuple(earlier[-_EARLIER_KEPT:]),
        first_night=first_night or before.first_night,
        checkout=before.checkout if is_same else checkout,
        reverted=tuple(it for it in earlier[-_EARLIER_KEPT:] if it in (*before.reverted, *undone)),
        returned=before.returned if is_same else bool(undone),
        record=record and replace(record, slices=record.slices[-_SLICES_KEPT:]),
    )


def _ran_since(before: Promoted, fingerprint: str | None) -> tuple[str, ...]:
    """What production has run since it last ran `fingerprint`. None stands for the time before the model."""
    ran = [None, *before.earlier, before.fingerprint]
    return tuple(filter(None, ran[ran.index(fingerprint) + 1 :])) if fingerprint in ran else ()


def rows_at(table: TableState, position: Position) -> int | None:
    snapshot = table.snapshots.get(position.snapshot_id or 0)
    return snapshot.rows if snapshot else 0


def newly_promoted(then: Tables, now: Tables, keys: Collection[str]) -> Iterator[str]:
    """Those of `keys`, and of their readers, that someone has promoted other code for between two looks."""
    for key, table in now.items():
        definition, before = (
            table.promoted_definition,
            then[key].promoted.fingerprint if key in then else None,
        )
        reads_them = definition is not None and any(it in keys for it in definition.inputs)
        if table.promoted.fingerprint != before and (key in keys or reads_them):
            yield key


def log_entry(table: TableState, entry: Publication, causes: tuple[Cause, ...]) -> LogEntry:
    definition = table.definitions.get(entry.after.fingerprint or "")
    return LogEntry(
        publish_id=entry.publish_id,
        table=table.name,
        verb=entry.purpose.value,
        at=entry.at,
        by=entry.by,
        changeset=entry.changeset,
        snapshot=entry.after.snapshot_id,
        rows=entry.rows,
        ast_hash=entry.after.fingerprint,
        commit=entry.after.commit if entry.commit_holds else None,
        sql=definition.shown if definition else None,
        undoes=entry.undoes,
        overwrote=entry.overwrote,
        accepted=entry.accepted,
        reason=entry.reason,
        causes=causes,
        approved_by=entry.approved_by,
        uncommitted=entry.commit_holds is False,
        checked_out=entry.after.commit,
        base_ref=entry.base_ref,
    )
