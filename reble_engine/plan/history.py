"""What a build keeps of a table that has history, and when a publish would lose that history."""

from dataclasses import dataclass

from reble_engine.contract.changes import Verdict
from reble_engine.contract.definitions import Definition
from reble_engine.contract.records import Position, Purpose, Slice, Version
from reble_engine.contract.results import Strategy
from reble_engine.contract.tables import TableState
from reble_engine.sql import slice_digest


@dataclass(frozen=True)
class Fill:
    """One slice that a build replaces."""

    slice: Slice
    fallbacks: tuple[Version, ...] = ()
    """The first of these that has rows of the slice keeps them, if the query gives none.

    For a slice that is marked `kept`, it does so unless the query gives every one of them again.
    """
    runs: bool = True
    """False where the inputs are for another date, so that only `fallbacks` can give its rows."""


@dataclass(frozen=True)
class Keeping:
    """How a model that keeps history is built."""

    start: Version | None = None
    """The rows that the build adds to: production's, or the branch's where only further slices are new."""
    restarts: bool = False
    slices: tuple[Slice, ...] = ()
    """For the record."""
    fills: tuple[Fill, ...] = ()
    """Those of `slices` that `start` lacks."""

    def verdict(self, definition: Definition, *, has_rows: bool) -> Verdict:
        """How the build goes and why, given whether it `has_rows` to add to."""
        count = len(self.fills)
        what = f"fills {count:,} slice{'' if count == 1 else 's'}"
        if definition.keeps_versions:
            what = "adds a version of each row that changed" if has_rows else "starts its history"
        return Verdict(Strategy.INCREMENTAL if has_rows else Strategy.FULL, f"it {what}")


def keeps_rows(table: TableState) -> bool:
    """Whether production has any history in this table."""
    promoted, head = table.promoted_definition, table.snapshots.get(table.head.snapshot_id or 0)
    return promoted is not None and promoted.keeps_history and head is not None and head.rows != 0


def changes_kind(table: TableState, definition: Definition) -> bool:
    """Whether production keeps a kind of history that `definition` does not."""
    promoted = table.promoted_definition
    return (
        promoted is not None
        and promoted.keeps_history
        and (not definition.keeps_history or promoted.keeps_versions != definition.keeps_versions)
    )


def keeps_same_kind(table: TableState, definition: Definition) -> bool:
    """Whether production keeps the kind of history that `definition` does."""
    promoted = table.promoted_definition
    return promoted is not None and promoted.keeps_history and not changes_kind(table, definition)


def loses_history(table: TableState, definition: Definition, *, restarts: bool) -> bool:
    """Whether publishing a build of `definition` would drop rows that production keeps, now or later.

    Another `replace_where` condition counts, since its next build may match rows of any earlier slice.
    """
    promoted = table.promoted_definition
    if promoted is None or not keeps_rows(table):
        return False
    if restarts or changes_kind(table, definition):
        return True
    return bool(promoted.replace_where) and slice_digest(promoted) != slice_digest(definition)


def last_position(table: TableState, definition: Definition) -> Position | None:
    """Where production stood when a publish last found `definition` there."""
    ran_it = (it.before for it in reversed(table.history) if it.before.fingerprint == definition.fingerprint)
    return next(ran_it, None)


def dropped_history(table: TableState, definition: Definition) -> Version | None:
    """The history that `definition` had until a promote took its header away, if gc has left it."""
    if keeps_same_kind(table, definition):
        return None
    last = last_position(table, definition)
    if last is None or last.snapshot_id not in table.snapshots:
        return None
    return Version(table.key, table.uuid, last.snapshot_id, last.schema_id)


def history_hold(table: TableState, purpose: Purpose) -> str:
    verb = "run --refresh" if purpose is Purpose.REFRESH else purpose.value
    return f"publishing would lose history. If that is meant, `reble {verb} --overwrite {table.name}`"


def damage_advice(table: str) -> str:
    return (
        "Its history is in those files, so restore them. To start again without it, run with "
        f"`--overwrite {table}`."
    )
