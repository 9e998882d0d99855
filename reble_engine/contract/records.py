"""What the catalog remembers. Snapshots and tables store these, so a change here is a format change."""

from dataclasses import dataclass, field
from enum import StrEnum

from reble_engine.contract.definitions import Params


class Purpose(StrEnum):
    """Which verb a ref is built for, and so which verb publishes it."""

    PROMOTE = "promote"
    REFRESH = "refresh"
    ROLLBACK = "rollback"


class Reason(StrEnum):
    """Why a model is in scope."""

    EDITED = "edited"
    REQUESTED = "requested"
    DOWNSTREAM = "downstream"
    UPSTREAM = "upstream"
    """Read by the scope, and not built from the source snapshots that the scope reads."""


@dataclass(frozen=True)
class Version:
    """Exactly which rows and columns of which table."""

    table: str
    uuid: str
    snapshot_id: int | None
    schema_id: int


@dataclass(frozen=True)
class Input:
    """One table as a build reads it. Unless it is `inside`, this is a pin."""

    version: Version
    inside: bool = False
    """Read from the same ref, and so published together with its reader."""
    tagged: bool = False
    head: Version | None = None
    """The table's head when the pin was taken, if `version` was already behind it. Drift counts from here."""
    read_at: float = 0.0
    """A time at which `version` was the table's head, and the build's other pins were their tables'."""


@dataclass(frozen=True)
class Slice:
    """The part of a `replace_where` table that one run of its query fills."""

    params: Params
    """The run-time values that the query had."""
    date: str | None = None
    """The logical date that they came from."""
    asked: bool = False
    """Whether a run gave that date or those values. Otherwise they came from production."""
    kept: bool = False
    """Its rows come from earlier inputs, since a source has lost rows that it may have needed."""


@dataclass(frozen=True)
class Record:
    """What made a snapshot. Its summary holds it."""

    fingerprint: str
    project: str
    changeset: str
    branch: str
    base_ref: str
    base: Version
    purpose: Purpose
    reason: Reason
    inputs: tuple[Input, ...]
    started_from: str | None = None
    """The fingerprint that was promoted when this edit was made."""
    params: Params = field(default_factory=dict)
    """Values given at run time."""
    logical_date: str | None = None
    asked_params: tuple[str, ...] = ()
    """Which of `params` this change-set's runs gave. The others come from a date, or from production."""
    asked_date: str | None = None
    """`logical_date`, unless it came from production."""
    failed_checks: tuple[str, ...] = ()
    spec_id: int = 0
    sort_order_id: int = 0
    run_id: str = ""
    run_key: str | None = None
    commit: str | None = None
    commit_holds: bool | None = None
    """Whether `commit` holds the definition. None unless this built an edit in a git checkout."""
    replayed: bool = False
    """Rebuilt by a promote that found drift, so another promote may finish the rebuild."""
    reviewed: int | None = None
    """If `replayed`, the snapshot that the branch had before any promote rebuilt it."""
    started_at: float = 0.0
    """When the run began. It says on which day SQL that reads the date was run."""
    checkout: str | None = None
    """A digest of the host and the folder that it was built from."""
    lacks_promoted: bool = False
    """Git showed that the edited file does not hold the change that production runs."""
    engine: str = ""
    """The engine and version that computed its rows. Only the same one may add to them."""
    slices: tuple[Slice, ...] = ()
    """The slices that were filled on top of `base`, in that order."""
    restarts: bool = False
    """`--overwrite` built this table, which keeps history, without the rows of `base`."""


@dataclass(frozen=True)
class Promoted:
    """Which definition production runs."""

    fingerprint: str | None = None
    commit: str | None = None
    earlier: tuple[str, ...] = ()
    """Fingerprints that production ran before, the latest last."""
    first_night: str | None = None
    """A digest of the whole checkout, where the project's first refresh promoted it."""
    checkout: str | None = None
    """Where it was built, as `Record.checkout` says. That checkout has the change, committed or not."""
    reverted: tuple[str, ...] = ()
    """Those of `earlier` that production went back from, by a revert or a rollback."""
    returned: bool = False
    """Whether it went back to this one."""
    record: Record | None = None
    """A copy of the published snapshot's record, which outlives a compaction and expiry of that snapshot."""


@dataclass(frozen=True)
class Position:
    """Everything that a publish sets on a table."""

    snapshot_id: int | None
    schema_id: int
    spec_id: int = 0
    sort_order_id: int = 0
    fingerprint: str | None = None
    commit: str | None = None


@dataclass(frozen=True)
class Publication:
    """One table's part in one publish. The table's properties hold it, written in the same commit."""

    publish_id: str
    sequence: int
    """Orders the publications of one table."""
    purpose: Purpose
    changeset: str
    branch: str
    base_ref: str
    before: Position
    after: Position
    at: float
    by: str
    table_count: int
    """How many tables the whole publish moves."""
    rows: int | None = None
    review_id: str | None = None
    code_id: str | None = None
    undoes: str | None = None
    overwrote: int | None = None
    """The snapshot that it replaced, where another tool had written that."""
    gives_back: bool = False
    """It is a rollback that restored rows or columns which another tool had written."""
    copy_of: int | None = None
    """The branch's snapshot, where `after` holds the same files on top of a newer head."""
    accepted: tuple[str, ...] = ()
    """The failed checks that `--accept` let it past."""
    reason: str | None = None
    approved_by: str | None = None
    commit_holds: bool | None = None
    """Whether the commit of `after` holds its definition. None if no build found out."""
