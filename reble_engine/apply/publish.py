"""Moving production: in one transaction where the catalog has them, and otherwise table by table."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from reble_engine.apply.observe import Observation
from reble_engine.contract.errors import ConflictError, RebleError, UnreachableError
from reble_engine.contract.events import EventName
from reble_engine.contract.records import Position, Publication
from reble_engine.contract.results import Published, PublishStatus
from reble_engine.contract.tables import TableState
from reble_engine.lake.lake import Lake
from reble_engine.lake.write.publish import Switch, publish
from reble_engine.plan.causes import Explainer
from reble_engine.plan.publishing import Publishing, entry_for, log_entry, promoted_after, publish_id, rows_at
from reble_engine.state.history import History

_COMPACTION_ATTEMPTS = 3


@dataclass(frozen=True)
class Progress:
    """How far a publish got."""

    results: Mapping[str, Published] = field(default_factory=dict)
    publish_id: str | None = None
    atomic: bool = False
    error: RebleError | None = None
    """What stopped it. The tables that were not reached are `failed`."""


@dataclass(frozen=True)
class Publisher:
    lake: Lake
    history: History
    who: str
    emit: Callable[..., None]
    warn: Callable[..., None]

    def publish(
        self, seen: Observation, moves: Mapping[str, Position], how: Publishing
    ) -> tuple[Observation, Progress]:
        """The caller holds the publish lease, and has checked `seen` under it."""
        shared, atomic = self._shared_part(seen, moves, how), self.lake.connection.has_transactions
        moved: list[TableState] = []
        error = None
        for keys in [list(moves)] if atomic else [[key] for key in moves]:
            try:
                self._move([seen.tables[key] for key in keys], shared, moves, how)
            except RebleError as failure:
                error = failure
                break
            moved += [self._announce(self._state(seen.tables[key])) for key in keys]
        seen, done = seen.after(moved), {table.key: table.position for table in moved}
        self._remember(moved, shared.publish_id, Explainer(seen.tables))
        results = self.describe(seen, done, PublishStatus.PROMOTED)
        results |= self.describe(
            seen, {k: it for k, it in moves.items() if k not in done}, PublishStatus.FAILED
        )
        return seen, Progress(results, shared.publish_id, atomic, error)

    def describe(
        self, seen: Observation, positions: Mapping[str, Position], status: PublishStatus
    ) -> dict[str, Published]:
        described = {}
        for key, position in positions.items():
            table = seen.tables[key]
            definition = table.definitions.get(position.fingerprint or "")
            described[table.name] = Published(
                status=status,
                snapshot=position.snapshot_id,
                rows=rows_at(table, position),
                columns={column.name: column.type for column in self.lake.columns(key, position.schema_id)},
                inputs=seen.names(definition.inputs if definition else ()),
            )
        return described

    def _shared_part(self, seen: Observation, moves: Mapping[str, Position], how: Publishing) -> Publication:
        branch, nowhere = seen.branch, Position(None, 0)
        own_id, table_count = publish_id(seen.tables, moves, how, secrets.token_hex(6))
        return Publication(
            publish_id=own_id,
            sequence=0,
            purpose=branch.purpose,
            changeset=branch.changeset,
            branch=branch.name,
            base_ref=branch.base_ref,
            before=nowhere,
            after=nowhere,
            at=self.lake.connection.clock(),
            by=self.who,
            table_count=table_count,
            review_id=branch.review_id,
            code_id=branch.code_id,
            undoes=how.undone_id,
            approved_by=how.approved_by,
        )

    def _move(
        self,
        tables: Sequence[TableState],
        shared: Publication,
        moves: Mapping[str, Position],
        how: Publishing,
    ) -> None:
        """A compaction that gets in between is no conflict, so the commit is made again on top of it."""

        def switch(table: TableState) -> Switch:
            entry = entry_for(table, shared, moves[table.key], how)
            if accepted := how.accepted.get(table.key):
                entry = replace(entry, accepted=accepted, reason=how.reason)
            promoted = promoted_after(table, entry.after, how.first_night)
            return Switch(self.lake.handle(table.key), table, entry, promoted)

        for attempt in range(1, _COMPACTION_ATTEMPTS + 1):
            try:
                publish([switch(table) for table in tables])
                break
            except ConflictError as error:
                now = [self._state(table) for table in tables]
                pairs = zip(tables, now, strict=True)
                if attempt == _COMPACTION_ATTEMPTS or not all(_only_compacted(*it, shared) for it in pairs):
                    raise ConflictError(
                        f"{error} Their change stands, and nothing more was published."
                    ) from error
                tables = now

    def _state(self, table: TableState) -> TableState:
        return replace(self.lake.handle(table.key).state, base_ref=table.base_ref)

    def _announce(self, table: TableState) -> TableState:
        position = table.position
        self.emit(
            EventName.TABLE_PUBLISHED,
            table=table.name,
            snapshot=position.snapshot_id,
            rows=rows_at(table, position),
        )
        return table

    def _remember(self, moved: Sequence[TableState], own_id: str, explainer: Explainer) -> None:
        entries = [
            log_entry(table, it, explainer.causes(table, it))
            for table in moved
            for it in table.publications
            if it.publish_id == own_id
        ]
        self.warn(
            *(
                f"Another tool's changes to {it.table} were replaced. "
                f"Snapshot {it.overwrote} keeps them until it expires."
                for it in entries
                if it.overwrote
            )
        )
        try:
            self.history.add(entries)
        except UnreachableError as error:
            self.warn(f"The tables remember this publish, but the state store's history does not. {error}")


def _only_compacted(then: TableState, now: TableState, shared: Publication) -> bool:
    same_code = now.promoted == then.promoted and now.ref(shared.branch) == then.ref(shared.branch)
    return same_code and now.unmoved(then.head, now.head)
