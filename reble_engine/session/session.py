"""What one call of a verb has open, and what it has to tell besides its data."""

import getpass
import itertools
import os
import socket
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reble_engine.config import Config, load_config, redact
from reble_engine.contract.cancellation import Cancellation
from reble_engine.contract.definitions import table_key
from reble_engine.contract.envelope import BranchNames, Result
from reble_engine.contract.errors import InterruptError, Outcome, RebleError
from reble_engine.contract.events import Event, EventName, Listener

if TYPE_CHECKING:
    from reble_engine.compute import Compute
    from reble_engine.contract.tables import TableState
    from reble_engine.lake.lake import Lake
    from reble_engine.project import Git, Project
    from reble_engine.sql import Memo
    from reble_engine.state import Claim, Lease, StateStore


@dataclass
class Session:
    """Each part is imported and opened on first use, so a verb pays only for what it touches."""

    command: str
    start: Path
    config_path: Path | None
    profile: str | None
    environ: Mapping[str, str]
    listener: Listener | None
    cancellation: Cancellation
    now: Callable[[], float]
    names: BranchNames = field(default_factory=BranchNames)
    read_only: bool = False
    """Set before `state` is used. Such a session creates no store and takes no lease."""
    offline: bool = False
    """Set by `offline_project`."""

    def __post_init__(self) -> None:
        self._warnings: list[str] = []
        self._failures: list[RebleError] = []
        self._leases: dict[Lease, list[Claim]] = {}
        self._open = ExitStack()
        self._sequence = itertools.count(1)
        self._emitting = threading.Lock()

    @cached_property
    def config(self) -> Config:
        return load_config(self.config_path, self.profile, start=self.start, environ=self.environ)

    @cached_property
    def parses(self) -> "Memo":
        from reble_engine.project.parses import parses_file, read_parses

        return read_parses(parses_file(self.config))

    @cached_property
    def project(self) -> "Project":
        project = self._load_project()
        self.warn(*project.warnings)
        # A `namespace:` line decides a table's key, so no verb can start until it is known to be a header.
        moved = [it for it in project.models.values() if "namespace" in it.newer_words]
        if moved and not self.offline:
            from reble_engine.project.older_comments import namespace_warnings

            keys = (table_key(self.config.namespace, it.name) for it in moved)
            project = self._with_older_comments(project, self.lake.observe(keys).values())
            self.warn(*namespace_warnings(moved, project))
        return project

    def offline_project(self) -> "Project":
        """The project, for a verb that opens no catalog and so needs no credential."""
        self.offline = True
        self.config = load_config(
            self.config_path, self.profile, start=self.start, environ=self.environ, offline=True
        )
        return self.project

    def go_online(self) -> None:
        """Read the settings and the project anew, for a verb that began `offline` and needs the catalog."""
        self.offline = False
        del self.config, self.project

    def keep_older_comments(self, tables: "Iterable[TableState]") -> None:
        """From now on, `project` has as comments the lines that `tables` show to have been comments."""
        self.project = self._with_older_comments(self.project, tables)

    def _with_older_comments(self, project: "Project", tables: "Iterable[TableState]") -> "Project":
        from reble_engine.project.older_comments import with_older_comments

        with self.parses.in_use():
            return with_older_comments(project, tables, self._load_project)

    def _load_project(self, older: Collection[str] = ()) -> "Project":
        from reble_engine.project import load_project
        from reble_engine.project.dbt.access import Access

        access = Access(None if self.offline else self._column_types, self.cancellation)
        with self.parses.in_use():
            return load_project(self.config, older, access)

    def _column_types(self, key: str) -> tuple[tuple[str, str], ...] | None:
        from reble_engine.compute.duck.types import named_types

        table = self.lake.observe([key]).get(key)
        return named_types(self.lake.stored(table.head).columns) if table else None

    @cached_property
    def git(self) -> "Git | None":
        from reble_engine.project import Git

        return Git.find(self.config.root)

    @cached_property
    def lake(self) -> "Lake":
        from reble_engine.lake.lake import Lake

        lake = Lake(self.config, self.cancellation, self._guard, self.now)
        self._open.callback(lake.connection.catalog.close)
        return lake

    @cached_property
    def state(self) -> "StateStore":
        from reble_engine.state import open_state

        return self._open.enter_context(open_state(self.config, read_only=self.read_only, clock=self.now))

    @cached_property
    def compute(self) -> "Compute":
        return self.open_compute(self.config)

    def open_compute(self, config: Config) -> "Compute":
        from reble_engine.compute import Compute

        compute = Compute(config, self.cancellation, self.warn)
        self._open.callback(compute.close)
        return compute

    @cached_property
    def who(self) -> str:
        if dag := self.environ.get("AIRFLOW_CTX_DAG_ID"):
            return f"airflow:{dag}/{self.environ.get('AIRFLOW_CTX_DAG_RUN_ID', '')}".rstrip("/")
        try:
            user = getpass.getuser()
        except (KeyError, OSError):  # A container's user may have no name.
            user = "unknown"
        return f"{user}@{socket.gethostname()}"

    @contextmanager
    def hold(self, claims: "Iterable[Claim]") -> Iterator[None]:
        """Take those of the leases that are not held yet. No commit is sent once any has lapsed."""
        claims = [claim for claim in claims if not any(claim in held for held in self._leases.values())]
        if self.read_only or not claims:
            yield
            return

        def waiting(resource: str, holder: str) -> None:
            self.emit(EventName.LEASE_WAIT, resource=resource, holder=holder)

        holder = f"`reble {self.command}` of {self.who} (process {os.getpid()})"
        with self.state.leases.hold(claims, holder, self.cancellation, waiting) as lease:
            self._leases[lease] = claims
            try:
                yield
            finally:
                del self._leases[lease]

    def emit(self, event: EventName, **fields: Any) -> None:
        if self.listener:
            with self._emitting:
                self.listener(Event(self.command, event.value, self.now(), next(self._sequence), fields))

    def warn(self, *messages: str) -> None:
        self._warnings += messages

    def fail(self, *errors: RebleError) -> None:
        """End with a failure that still has data to show. The first decides the exit code."""
        self._failures += errors

    @property
    def failed(self) -> bool:
        return bool(self._failures)

    @property
    def outcome(self) -> Outcome:
        if any(isinstance(error, InterruptError) for error in self._failures):
            return Outcome.INTERRUPTED
        return self._failures[0].outcome if self._failures else Outcome.OK

    def redact(self, text: str) -> str:
        return self.config.redact(text) if "config" in vars(self) else redact(text)

    def result(self, data: Any) -> Result[Any]:
        deciding = [error for error in self._failures if error.outcome is self.outcome]
        errors = [message for error in self._failures for message in error.messages]
        warnings = (message for message in self._warnings if message not in errors)
        return Result(
            command=self.command,
            outcome=self.outcome,
            data=data,
            branch=self.names,
            warnings=tuple(dict.fromkeys(map(self.redact, warnings))),
            errors=tuple(dict.fromkeys(map(self.redact, errors))),
            retryable=bool(deciding) and all(error.retryable for error in deciding),
        )

    def close(self) -> None:
        self._open.close()

    def _guard(self) -> None:
        self.cancellation.check()
        for lease in list(self._leases):
            lease.check()
