"""How rows pass between the lake and an engine: files in, files out, and no table in Python's memory."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

from reble_engine.contract.definitions import VALID_FROM, VALID_TO, Check, Language, Layout, Params, Part
from reble_engine.contract.results import CheckResult, TableDiff

ArrowReader = Any
"""A `pyarrow.RecordBatchReader`."""

FileSystem = Any
"""An fsspec file system whose open files are safe to read from several threads at once."""


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    """As Iceberg spells it (`long`, `decimal(38, 0)`, `timestamptz`), or `struct`, `list` or `map`."""
    children: tuple["Column", ...] = ()
    """A struct's fields, a list's `element`, or a map's `key` and `value`."""
    field_id: int = 0
    """0 until the lake assigns one."""
    duckdb_type: str = ""
    """What the query's type had that `type` cannot say: `HUGEINT`, `ENUM('a')`, `ARRAY(3)`, `COLLATE de`."""


Columns = tuple[Column, ...]

VALIDITY = (Column(VALID_FROM, "timestamptz"), Column(VALID_TO, "timestamptz"))
"""The columns that `kind: history` adds."""


@dataclass(frozen=True)
class Labels:
    """What a model's header says of the columns that a build stores."""

    docs: Mapping[str, str] = field(default_factory=dict)
    """By column, in lower case."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """By a column's name in the table, the name that it gets."""
    old_docs: frozenset[str] = frozenset()
    """The texts that the model gave until now. Any other doc in the table is another tool's, and stays."""
    keeps_docs: bool = True
    """False for a table that was never published, whose docs can only be those of earlier drafts."""


@dataclass(frozen=True)
class Condition:
    """`column op values`, true of every row that a query uses. It only lets a scan skip files."""

    column: str
    op: str
    """`=`, `<`, `<=`, `>`, `>=`, `in`, `is null` or `is not null`."""
    values: tuple[object, ...] = ()
    """Python `int`, `Decimal`, `str`, `bool`, `date` or `datetime` values."""


class Stamp(NamedTuple):
    """Where a file stands in its table. An equality delete reaches older files of its own partition."""

    sequence: int
    partition: int
    """A number for the partition, which holds within one scan."""


EVERY_PARTITION = -1
SEQUENCE = Column("sequence", "long", field_id=-1)
PARTITION = Column("partition", "long", field_id=-2)
"""A file's stamp, as two columns that its rows can be read with."""


@runtime_checkable
class SelectablePart(Protocol):
    def select(self, columns: Columns) -> Callable[[], ArrowReader]:
        """A part that reads only `columns`, found by field id. A dropped column or a stamp's may be one."""


@dataclass(frozen=True)
class EqualityDeletes:
    """Each of `rows` deletes the rows in its reach that have the same `keys`. NULL matches NULL."""

    keys: Columns
    """A key inside a struct is that struct with only the one field."""
    rows: "Scan"
    everywhere: bool
    """Whether they reach every partition."""


@dataclass(frozen=True)
class Scan:
    """The rows of a relation: those of `files` and of `parts`, less those that `deletes` remove."""

    files: tuple[str, ...] = ()
    """Parquet files that read right by top-level field id alone. Local ones are plain absolute paths."""
    filesystem: FileSystem | None = None
    """What opens `files`, unless they are local. Their scheme is its protocol, and unique to it."""
    parts: tuple[Callable[[], ArrowReader], ...] = ()
    """Whatever a plain Parquet read would get wrong. Each call streams anew, and each can be pickled."""
    size_bytes: int = 0
    rows: int = 0
    """An upper bound."""
    deletes: tuple[EqualityDeletes, ...] = ()
    stamps: Mapping[str, Stamp] = field(default_factory=dict)
    """For each of `files`, where equality deletes are in play."""


class Relation(Protocol):
    """One version of a table."""

    @property
    def name(self) -> str: ...

    @property
    def columns(self) -> Columns: ...

    def scan(self, where: Sequence[Condition] = ()) -> Scan: ...


@dataclass(frozen=True)
class StoredFile:
    """A data file as one snapshot holds it. Two that are equal give the same rows."""

    path: str
    rows: int
    """Before deletes."""
    size_bytes: int
    partition: tuple[int, str]
    """The same for the files of one partition."""
    deletes: frozenset[object] = frozenset()
    """Stands for the delete files that reach it."""
    opened_as: str = field(default="", compare=False)
    """Its name among `Scan.files`."""


class StoredRelation(Relation, Protocol):
    """A version that is in the catalog, whose files can be told apart."""

    @property
    def files(self) -> Mapping[str, StoredFile]:
        """By path."""

    def only(self, paths: Collection[str]) -> "StoredRelation":
        """The rows of some of `files`."""


@dataclass(frozen=True)
class Destination:
    """Where and how an engine writes a result."""

    columns: Columns
    """With their field ids."""
    directory: str
    """New, and for this build alone. A local one is a plain absolute path, and exists."""
    filesystem: FileSystem | None = None
    """As in `Scan`. It can be pickled."""
    target_file_bytes: int = 512 * 1024 * 1024
    layout: Layout = field(default_factory=Layout)
    for_table: bool = True
    """Otherwise the files are for a program: at least one, with each DuckDB type that Parquet has."""


@dataclass(frozen=True)
class WrittenFile:
    path: str
    """Under `Destination.directory`, and spelled as that is."""
    partition: tuple[object, ...] = ()
    """A value for each partition term, as a manifest stores it: days for a date, microseconds for a time."""


@dataclass(frozen=True)
class Query:
    name: str
    text: str
    namespace: str
    """Where a bare table name is looked up, unless `names` has it."""
    dialect: str = "duckdb"
    path: str = ""
    """The file to name in messages."""
    params: Params = field(default_factory=dict)
    language: Language = Language.SQL
    file: Path | None = None
    """The file of a Python or CSV model."""
    commit: str | None = None
    """Where git may have a Python model's code, if `file` is another version."""
    parts: tuple[Part, ...] = ()
    """The macros and inline models that `text` uses."""
    names: Mapping[str, str] = field(default_factory=dict)
    """As `Definition.names`."""

    def key(self, written: str) -> str:
        """The table that a name in the query means."""
        name = written.lower()
        return self.names.get(name) or (name if "." in name else f"{self.namespace.lower()}.{name}")

    def mentions(self, word: str) -> bool:
        """Whether `word`, in lower case, stands anywhere in the query or its parts."""
        return any(word in text.lower() for text in (self.text, *(part.text for part in self.parts)))


Inputs = Mapping[str, Relation]
"""By table key."""


class Engine(Protocol):
    """Safe to call from several threads. Failures are `ModelError`s that name the file and line."""

    def write(
        self, query: Query, inputs: Inputs, destination: Callable[[Columns], Destination]
    ) -> Sequence[WrittenFile]:
        """Run `query` into zstd Parquet files. `destination` is called once, with the result's columns."""


@dataclass(frozen=True)
class DiffOptions:
    key: tuple[str, ...] = ()
    samples: int | None = 10
    """Of each kind. None keeps every row."""
    tolerance: float = 0.0
    schema_only: bool = False
    dump: Path | None = None
    """A folder for the differing rows, as Parquet."""
    dump_rows: int | None = 1000
    rounding: bool = False
    """Floating-point values are equal if they differ only in their last digits, as two sums may."""
    key_is_unique: bool = False
    """Checks have shown that the key does not repeat on the new side."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """By a column's name on the old side, its name on the new one."""


class Inspector(Protocol):
    """Checks and row diffs. Safe to call from several threads."""

    def check_rows(self, model: Query, rows: Relation, checks: Sequence[Check]) -> list[CheckResult]:
        """Run a model's header checks, in one pass over `rows` when they all hold."""

    def check_query(self, query: Query, inputs: Inputs) -> CheckResult:
        """Run a query that must return no rows."""

    def diff(self, before: Relation | None, after: Relation, options: DiffOptions) -> TableDiff:
        """Compare exactly. `before` is None for a new table."""
