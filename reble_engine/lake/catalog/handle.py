"""One table as last seen, and the only place that commits to it."""

import random
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

from pyiceberg.exceptions import (
    BadRequestError,
    CommitFailedException,
    CommitStateUnknownException,
    NoSuchTableError,
    TableAlreadyExistsError,
)
from pyiceberg.table import CommitTableResponse, Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.update import (
    AssertCreate,
    AssertTableUUID,
    RemoveSnapshotRefUpdate,
    SetSnapshotRefUpdate,
    TableRequirement,
    TableUpdate,
    update_table_metadata,
)

from reble_engine.contract.errors import ConflictError, RebleError
from reble_engine.contract.tables import TableState
from reble_engine.lake.catalog import metadata_files
from reble_engine.lake.catalog.connection import LONGEST_WAIT_SECONDS, OUTAGE_ATTEMPTS, Connection
from reble_engine.lake.catalog.expired_history import ExpiredHistory
from reble_engine.lake.catalog.ownership import TRIMS
from reble_engine.lake.catalog.table_state import table_state
from reble_engine.lake.catalog.transactions import TableChange, Transactions
from reble_engine.lake.io.failures import explained, is_transient, retry_after
from reble_engine.lake.io.fetching import fetch_all
from reble_engine.lake.io.storage import Storage

_CONFLICT_ATTEMPTS = 20


@dataclass(frozen=True)
class Change:
    """Updates, and what must be true for them to apply."""

    requirements: Sequence[TableRequirement]
    updates: Sequence[TableUpdate]


class TableHandle:
    def __init__(self, connection: Connection, table: Table, *, exists: bool = True) -> None:
        self.connection = connection
        self.table = table
        self.exists = exists
        self.name = ".".join(table.name())
        self.uuid = table.metadata.table_uuid
        self._state: tuple[TableMetadata, TableState] | None = None
        self._committing = threading.Lock()
        self._expired = ExpiredHistory(self._read_metadata)

    @property
    def metadata(self) -> TableMetadata:
        return self.table.metadata

    @property
    def state(self) -> TableState:
        table, known = self.table, self._state
        if known is None or known[0] is not table.metadata:
            state = table_state(table, self.connection)
            is_ours = state.project == self.connection.ownership.project
            if is_ours and (links := self._expired.compacted_from(state, table.metadata)):
                state = replace(state, compacted_from=links)
            known = self._state = (table.metadata, state)
        return known[1]

    def _read_metadata(self, location: str) -> TableMetadata:
        read = partial(metadata_files.read_text, location=location)
        return self.connection.call(
            f"read {location}", lambda: metadata_files.parse(self.storage.credentials.attempt(read))
        )

    @cached_property
    def storage(self) -> Storage:
        return Storage(self.table, self._with_new_credentials)

    def _with_new_credentials(self) -> Table:
        if self.exists:
            return self._fetch()
        catalog, doing = self.connection.catalog, f"create {self.name}"
        # Lakekeeper has a call for this, and would answer a second staging with another table.
        renew = getattr(catalog, "with_new_credentials", lambda _: None)
        renewed: Table | None = self.connection.call(doing, lambda: renew(self.table))
        # Other catalogs vend credentials for a new table only when it is staged.
        where = (self.table.name(), self.metadata.schema(), self.metadata.location)
        return (
            renewed or self.connection.call(doing, partial(catalog.create_table_transaction, *where))._table
        )

    def _fetch(self) -> Table:
        def load() -> Table | None:
            try:
                return self.connection.catalog.load_table(self.table.name())
            except NoSuchTableError:
                return None

        table = self.connection.call(f"load {self.name}", load)
        if table is None and not self.exists:
            return self.table
        if table is None or table.metadata.table_uuid != self.uuid:
            raise ConflictError(f"Someone else created, dropped or replaced {self.name}. Try again.")
        return table

    def reload(self) -> None:
        table = self._fetch()
        self.exists = self.exists or table is not self.table
        self.table = table

    def commit(self, prepare: Callable[[], Change], landed: Callable[[], bool]) -> None:
        commit_together([Commit(self, prepare, landed)])

    def _request(self, change: Change) -> TableChange:
        """`change` as the catalog is asked for it. Raises if its requirements already fail."""
        try:
            for requirement in change.requirements:
                requirement.validate(self.metadata)
        except CommitFailedException as error:
            cause = str(error).removeprefix("Requirement failed: ")
            raise ConflictError(f"Someone else changed {self.name}: {cause}.") from error
        identity = AssertTableUUID(uuid=self.uuid) if self.exists else AssertCreate()
        # A source gets no more from us than a tag.
        is_ours = not all(
            isinstance(it, SetSnapshotRefUpdate | RemoveSnapshotRefUpdate) for it in change.updates
        )
        claim = self.connection.ownership.claim(self.table, is_new=not self.exists) if is_ours else []
        updates = (*change.updates, *claim, *self._expired.to_store(self.metadata))
        return TableChange(self.table, (identity, *change.requirements), updates)

    def _accept(self, change: TableChange, reply: CommitTableResponse | None) -> None:
        """Take on the table as `change` left it. A REST transaction's reply does not hold that."""
        before = self.table
        if reply is not None:
            self._replace(reply.metadata, reply.metadata_location)
        else:
            try:
                self.reload()
            except RebleError:
                # The commit has landed, and the caller must learn that, so work out what it left.
                self._replace(
                    update_table_metadata(before.metadata, change.updates), before.metadata_location
                )
        self.exists = True
        self._trim_metadata(before.metadata)

    def _replace(self, metadata: TableMetadata, location: str) -> None:
        old = self.table
        self.table = Table(old.name(), metadata, location, old.io, old.catalog, old.config)

    def _trim_metadata(self, before: TableMetadata) -> None:
        """Honour the table's own setting, which `commit_table` leaves to its caller."""
        setting = self.metadata.properties.get(TRIMS, "")
        kept = {entry.metadata_file for entry in self.metadata.metadata_log}
        old = [entry.metadata_file for entry in before.metadata_log if entry.metadata_file not in kept]
        # The commit has landed, so a failure here is no failure of it.
        with suppress(OSError, RebleError):
            if old and setting.lower() == "true" and not self.connection.ownership.doubt(self.table):
                for location in old:
                    with suppress(OSError):
                        self.storage.delete(location)


@dataclass(frozen=True)
class Commit:
    """One table's part in a commit."""

    handle: TableHandle
    prepare: Callable[[], Change]
    """Makes the change for the table as it is now. It is called again for each attempt."""
    landed: Callable[[], bool]
    """Whether the table already shows the change."""


def commit_together(commits: Sequence[Commit]) -> None:
    """Commit to all of the tables or to none, until that lands or a requirement fails.

    Several tables need a catalog that has transactions. A refusal may only mean that another ref moved,
    and a lost reply may hide a commit that succeeded. So after either, the tables are loaded again.
    """
    first = commits[0].handle
    names = first.name + (f" and {len(commits) - 1} more" if len(commits) > 1 else "")
    conflicts = outages = 0
    with ExitStack() as locks, explained(f"commit to {names}"):
        for commit in commits:
            locks.enter_context(commit.handle._committing)
        while waiting := [commit for commit in commits if not commit.landed()]:
            try:
                _send(first.connection, waiting)
                return
            except Exception as error:
                if _lost_a_race(error):
                    conflicts += 1
                elif isinstance(error, CommitStateUnknownException) or is_transient(error):
                    outages += 1
                else:
                    raise
                asked = retry_after(error)
                if asked > LONGEST_WAIT_SECONDS:
                    raise
                back_off = random.uniform(0, min(2.0, 0.02 * 2**conflicts * 3**outages))
                first.connection.cancellation.sleep(asked + back_off)
                for commit in waiting:
                    commit.handle.reload()
                exhausted = conflicts >= _CONFLICT_ATTEMPTS or outages >= OUTAGE_ATTEMPTS
                if exhausted and not all(commit.landed() for commit in waiting):
                    raise RebleError(
                        f"Gave up committing to {names}: {error}. Try again.", retryable=True
                    ) from error


def _send(connection: Connection, commits: Sequence[Commit]) -> None:
    changes = [commit.handle._request(commit.prepare()) for commit in commits]
    connection.guard()
    catalog = connection.catalog
    replies: Sequence[CommitTableResponse | None]
    if len(changes) == 1:
        # pyiceberg's Transaction would drop all but one assertion of each kind, and retry without the rest.
        replies = [catalog.commit_table(*changes[0])]
    else:
        assert isinstance(catalog, Transactions)
        replies = catalog.commit_tables(changes)
    # Without replies, each table is loaded again.
    answered = list(zip(commits, changes, replies, strict=True))
    fetch_all(lambda it: it[0].handle._accept(it[1], it[2]), answered, in_threads=replies[0] is None)


def _lost_a_race(error: Exception) -> bool:
    if isinstance(error, CommitFailedException | TableAlreadyExistsError):
        return True
    # pyiceberg reports updates that another commit outdated as bad values, or as missing keys.
    outdated = ("sequence number", "already exists", "does not exist", "unknown snapshot")
    if isinstance(error, BadRequestError):
        # Java up to 1.10, Polaris and Lakekeeper answer a stale sequence number with 400, not 409.
        return "sequence number" in str(error)
    if isinstance(error, ValueError):
        return any(words in str(error) for words in outdated)
    return isinstance(error, KeyError) and str(error).startswith("'reble.")
