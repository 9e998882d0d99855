"""One look at the catalog and the state store, as a value that plans are made from."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property

from reble_engine.contract.causes import Cause
from reble_engine.contract.definitions import Definition
from reble_engine.contract.errors import RebleError
from reble_engine.contract.names import bare
from reble_engine.contract.records import Input, Publication
from reble_engine.contract.results import LogEntry
from reble_engine.contract.tables import TableState
from reble_engine.lake.lake import Lake
from reble_engine.plan.branches import Branch, Tables, choose_branch, find_branches
from reble_engine.plan.causes import Explainer
from reble_engine.plan.overlay import reads
from reble_engine.plan.pins import PinNames, kept_pins
from reble_engine.plan.publishing import log_entry
from reble_engine.state import ChangeSetRow


@dataclass(frozen=True)
class Observation:
    """The project's tables and branches at one time, from the side of one branch."""

    at: float
    tables: Tables
    """With the branch's base ref standing for production."""
    unreadable: Mapping[str, RebleError]
    """The tables that exist, but could not be loaded."""
    rows: tuple[ChangeSetRow, ...]
    pin_names: PinNames
    branch: Branch
    branches: tuple[Branch, ...]
    """Those in the catalog, then those that have built nothing yet."""

    @property
    def row(self) -> ChangeSetRow | None:
        return next((it for it in self.rows if _is_row_of(it, self.branch)), None)

    @cached_property
    def pins(self) -> dict[str, Input]:
        return kept_pins(self.tables, self.branch, self.pin_names, self.row.pins if self.row else ())

    @property
    def lifetime(self) -> tuple[float, float] | None:
        """When the branch began, and when it was last worked on."""
        times = [built.at for built in self.branch.built.values()]
        times += [self.row.created_at, self.row.updated_at] if self.row else []
        return (min(times), max(times)) if times else None

    def causes(self, table: TableState, entry: Publication) -> tuple[Cause, ...]:
        """Why the version that `entry` published differs from the one that it replaced."""
        return self._explainer(entry.base_ref).causes(table, entry)

    def entry_to_keep(self, table: TableState, entry: Publication) -> LogEntry:
        """A publish as the state store keeps it. A cause in a table that cannot be read is only a guess."""
        known = (it for it in self.causes(table, entry) if it.table.lower() not in self.unreadable)
        return log_entry(table, entry, tuple(known))

    @cached_property
    def _explainer(self) -> Callable[[str], Explainer]:
        tables = self.tables
        return cache(lambda base_ref: Explainer(based_on(tables, base_ref)))

    def names(self, keys: Iterable[str]) -> tuple[str, ...]:
        """Tables as the catalog spells them."""
        return tuple(self.tables[key].name if key in self.tables else key for key in keys)

    def models(self, keys: Iterable[str]) -> tuple[str, ...]:
        return tuple(map(bare, self.names(keys)))

    def on(self, branch: Branch) -> "Observation":
        """The same look, from the side of another branch."""
        return replace(self, tables=based_on(self.tables, branch.base_ref), branch=branch)

    def following(self, earlier: Branch) -> "Observation":
        """The same look, from a branch that an earlier look found, with what it holds now."""
        blank = replace(earlier, built={})
        return self.on(next((it for it in self.branches if replace(it, built={}) == blank), blank))

    def choosing(self, blank: Branch, *, explicit: bool = False) -> "Observation":
        """The same look, from the branch of `blank`'s change-set and purpose."""
        return self.on(choose_branch(blank, self.branches, self.tables, explicit=explicit))

    def after(self, committed: Iterable[TableState], row: ChangeSetRow | None = None) -> "Observation":
        """The next observation: this one, with what our own commits and the branch's new `row` changed."""
        changed = {it.key: _as_seen_by(self.pin_names.project, it) for it in committed}
        rows = (*(it for it in self.rows if not _is_row_of(it, self.branch)), row) if row else self.rows
        if not changed:
            return replace(self, rows=rows)
        tables = {**self.tables, **changed}
        branches = _branches(tables, self.pin_names.project, rows)
        return replace(self, tables=tables, rows=rows, branches=branches).following(self.branch)


def observe(
    lake: Lake,
    rows: Iterable[ChangeSetRow],
    blank: Branch,
    needed: Iterable[str] = (),
    wanted: Iterable[str] = (),
) -> Observation:
    """Load the project's namespaces, `needed`, `wanted`, and whatever the stored definitions read.

    Only a needed table must load: one model's forbidden input is no reason to stop everyone's verbs.
    """
    config, at = lake.config, lake.connection.clock()
    lake.forget()
    own = project_tables(lake, needed).values()
    lake.load({*wanted, *(key for table in own for it in _in_use(table) for key in reads(it))})
    tables = {key: _as_seen_by(config.namespace, it) for key, it in lake.observe().items()}
    rows, names = tuple(rows), PinNames(config.branching.tag_prefix, config.namespace)
    branches = _branches(tables, config.namespace, rows)
    return Observation(
        at, based_on(tables, blank.base_ref), dict(lake.unreadable), rows, names, blank, branches
    )


def with_past_inputs(lake: Lake, seen: Observation) -> Observation:
    """`seen`, with the tables that only earlier definitions read. Explaining a past publish needs them."""
    definitions = (it for table in seen.tables.values() for it in table.definitions.values())
    missing = {key for it in definitions for key in it.inputs} - seen.tables.keys()
    lake.load(missing)
    found = (handle.state for handle in map(lake.find, missing) if handle)
    return replace(seen.after(found), unreadable=dict(lake.unreadable))


def project_tables(lake: Lake, needed: Iterable[str] = ()) -> Tables:
    """The tables in the project's namespaces, and `needed`. Only its own have definitions and a history."""
    tables = lake.observe(needed, project=True)
    return {key: _as_seen_by(lake.config.namespace, it) for key, it in tables.items()}


def based_on(tables: Tables, base_ref: str) -> Tables:
    return {
        key: it if it.base_ref == base_ref else replace(it, base_ref=base_ref) for key, it in tables.items()
    }


def _as_seen_by(namespace: str, table: TableState) -> TableState:
    """To this project, another project's model is a source like any other."""
    if table.project in (None, namespace.lower()):
        return table
    return replace(table, definitions={}, promotions={}, publications=())


def _branches(tables: Tables, namespace: str, rows: Iterable[ChangeSetRow]) -> tuple[Branch, ...]:
    built = find_branches(tables, namespace)
    unbuilt = (row for row in rows if not any(_is_row_of(row, branch) for branch in built))
    return (*built, *(Branch(it.branch, it.changeset, it.purpose, it.base_ref) for it in unbuilt))


def _is_row_of(row: ChangeSetRow, branch: Branch) -> bool:
    return (row.branch, row.changeset) == (branch.name, branch.changeset)


def _in_use(table: TableState) -> Iterator[Definition]:
    records = (table.record(ref.snapshot_id) for ref in table.refs.values() if not ref.is_tag)
    fingerprints = {record.fingerprint for record in records if record}
    fingerprints.update(promoted.fingerprint or "" for promoted in table.promotions.values())
    return (table.definitions[it] for it in fingerprints if it in table.definitions)
