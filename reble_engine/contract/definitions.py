"""What a model is, apart from where it runs. Tables store these, so a change here is a format change.

A *table key* is `namespace.table` in lower case. It names a table everywhere between layers.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

Params = Mapping[str, Any]
"""Plain JSON values by name."""

INLINE = "inline"
HISTORY = "history"
VALID_FROM, VALID_TO = "valid_from", "valid_to"
"""The columns that `kind: history` adds to its query's."""


def table_key(namespace: str, name: str) -> str:
    return f"{namespace}.{name}".lower()


def file_digest(data: bytes) -> str:
    """For `made_from`. Spacing and line endings do not count."""
    return hashlib.sha256(b" ".join(data.split())).hexdigest()[:16]


class Language(StrEnum):
    SQL = "sql"
    PYTHON = "python"
    CSV = "csv"
    SEED = "seed"
    """A CSV file that dbt reads."""
    JINJA = "jinja"
    """A dbt model whose SQL depends on rows or on the clock, so that each build renders it."""

    @property
    def runs_as_sql(self) -> bool:
        return self in (Language.SQL, Language.JINJA)

    @property
    def is_data(self) -> bool:
        """Whether the file holds the rows themselves."""
        return self in (Language.CSV, Language.SEED)


class Incremental(StrEnum):
    """The values of the setting `incremental`."""

    AUTO = "auto"
    ALWAYS = "always"
    NEVER = "never"


class CheckKind(StrEnum):
    UNIQUE = "unique"
    NOT_NULL = "not_null"
    CONDITION = "check"
    QUERY = "query"
    REFERENCES = "references"
    SCHEMA = "schema"
    MAX_SHRINK = "max_shrink"
    SOURCE = "source"


_ON_OWN_ROWS = (CheckKind.UNIQUE, CheckKind.NOT_NULL, CheckKind.CONDITION)


class PartKind(StrEnum):
    MACRO = "macro"
    INLINE = "inline"


@dataclass(frozen=True)
class Part:
    """A macro that a query calls, or an inline model that it reads. Whatever uses one keeps a copy of it."""

    kind: PartKind
    name: str
    """A macro's name in lower case, or an inline model's table key."""
    text: str
    """A macro's statement, or an inline model's file."""
    path: str = field(default="", compare=False)
    line: int = field(default=1, compare=False)
    """Where `text` starts in its file."""
    dialect: str = "duckdb"
    inputs: tuple[str, ...] = ()
    """The keys of the tables and inline models that `text` itself names."""
    lines: tuple[int, ...] = field(default=(), compare=False)
    """Where its file first names each of `inputs`."""


@dataclass(frozen=True)
class Check:
    """A header line, a file under checks/, or a line under `sources` in reble.yml.

    A file is part of the definition of each model that it reads. A check on sources alone is part of the
    definition of each model that reads one of them.
    """

    kind: CheckKind
    name: str
    """As people know it: `unique: order_id, line`, or `checks/totals_agree.sql`."""
    columns: tuple[str, ...] = ()
    text: str = ""
    """The condition, or the file's query, in its dialect. For `max_shrink`, the percentage."""
    inputs: tuple[str, ...] = ()
    """The table keys that it reads by name. A reference has its own model's, and then the other table's."""
    dialect: str = field(default="", compare=False)
    """Of a file's query. Empty means the definition's."""
    warns: bool = False
    """Whether a failure is only reported."""
    targets: tuple[str, ...] = ()
    """The columns that a reference's `columns` refer to."""
    rule: CheckKind | None = None
    """For a check in reble.yml, the kind that it would have in a header."""
    line: int | None = field(default=None, compare=False)
    parts: tuple[Part, ...] = ()
    """As `Definition.parts`, for `text`."""
    names: Mapping[str, str] = field(default_factory=dict, hash=False)
    """As `Definition.names`, for `text`."""
    made_from: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    """As `Definition.made_from`, for `text`."""


@dataclass(frozen=True)
class PartitionTerm:
    column: str
    transform: str = "identity"
    """As Iceberg spells it: `identity`, `year`, `month`, `day`, `hour`, `bucket[16]`, `truncate[4]`."""


@dataclass(frozen=True)
class SortTerm:
    column: str
    descending: bool = False


@dataclass(frozen=True)
class Layout:
    partition_by: tuple[PartitionTerm, ...] = ()
    sort_by: tuple[SortTerm, ...] = ()


@dataclass(frozen=True)
class ColumnDoc:
    column: str
    text: str
    line: int = field(default=0, compare=False)


@dataclass(frozen=True)
class Rename:
    old: str
    new: str
    line: int = field(default=0, compare=False)


@dataclass(frozen=True)
class Definition:
    name: str
    fingerprint: str
    """`<scheme>:<digest>`. Digests compare only within one scheme."""
    text: str
    """The SQL as written, header included. For a Python or CSV model, a digest of its files."""
    path: str
    """From the project's folder, with forward slashes."""
    language: Language = Language.SQL
    dialect: str = "duckdb"
    kind: str = "table"
    inputs: tuple[str, ...] = ()
    """Table keys, sorted."""
    placeholders: tuple[str, ...] = ()
    """The params that it uses: each `$name` in the SQL, or all of a Python model's."""
    params: Params = field(default_factory=dict)
    """The values that files give to `placeholders`. Templates such as `{{ ds }}` stay as written."""
    checks: tuple[Check, ...] = ()
    layout: Layout = Layout()
    key: tuple[str, ...] = ()
    """The diff key. Under `kind: history`, what tells one row's versions from another's."""
    settings: Mapping[str, str] | None = None
    """The engine settings that can change its rows. None if it was stored before those were recorded."""
    code: str = field(default="", compare=False, repr=False)
    """A Python model's files, without secrets, for reviews to show. It is never run, nor fingerprinted."""
    replace_where: str = ""
    """The condition, in its dialect, that picks the rows which a build replaces."""
    parts: tuple[Part, ...] = ()
    """The macros and inline models that the query uses at any distance, each after those that it uses."""
    names: Mapping[str, str] = field(default_factory=dict)
    """The table key of each name, in lower case, that the query or its parts write for another namespace.

    Any other bare name is in the project's own namespace, and any other dotted name is a key itself.
    """
    description: str = ""
    column_docs: tuple[ColumnDoc, ...] = ()
    renamed: tuple[Rename, ...] = ()
    """Columns, as the header has them. Those that production has already renamed mean nothing more."""
    renamed_from: Rename | None = None
    """The model's own earlier name. Like `key`, it only tells the diff what to compare."""
    made_from: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    """Where no one file holds `text`, the `file_digest` of each that went into it, by path."""

    @property
    def keeps_versions(self) -> bool:
        return self.kind == HISTORY

    @property
    def keeps_history(self) -> bool:
        """Whether its table holds rows that its inputs may no longer give, so that no rebuild equals it."""
        return self.keeps_versions or bool(self.replace_where)

    @property
    def header_checks(self) -> tuple[Check, ...]:
        """Those that read only this model's rows, and run as it is built."""
        return tuple(check for check in self.checks if check.kind in _ON_OWN_ROWS)

    @property
    def own_checks(self) -> tuple[Check, ...]:
        """Those that the model's own file declares."""
        return tuple(it for it in self.checks if it.kind not in (CheckKind.QUERY, CheckKind.SOURCE))

    @property
    def every_part(self) -> tuple[Part, ...]:
        """Those of the query and of its checks, each once."""
        return tuple(dict.fromkeys((*self.parts, *(part for it in self.checks for part in it.parts))))

    @property
    def shown(self) -> str:
        """What a review compares: the model's file, and then each macro and inline model under its path."""
        own, parts = self.code or self.text, sorted(self.every_part, key=lambda it: (it.kind, it.name))
        others = (f"-- {part.path}\n{part.text.strip()}" for part in parts)
        return "\n\n".join([own.rstrip(), *others]) + "\n" if parts else own
