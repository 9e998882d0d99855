"""Binds each query that a run would build against the columns that its parents will have."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from reble_engine.apply.checks import check_as_query
from reble_engine.apply.engines import Engines
from reble_engine.apply.labels import labels_of, require_true_header
from reble_engine.compute.columns import find_column, place, require_column
from reble_engine.compute.duck.binding import Bound, Shape, bind, on_line
from reble_engine.contract.data import VALIDITY, Columns, Query, Relation
from reble_engine.contract.definitions import Check, CheckKind, Definition, Language
from reble_engine.contract.errors import LineageError, ModelError, Problem, RebleError
from reble_engine.contract.names import bare, listed
from reble_engine.contract.records import Reason
from reble_engine.lake.lake import Lake
from reble_engine.plan.branches import Tables
from reble_engine.plan.build import BuildPlan
from reble_engine.plan.holds import hold_back
from reble_engine.plan.outcomes import Current, Failed, Outcomes, ToBuild
from reble_engine.project.comments import split_comments

_PIVOT = re.compile(r"\bpivot(_wider)?\b", re.IGNORECASE)


def foreseen(plan: BuildPlan, lake: Lake, engines: Engines, warn: Callable[..., None]) -> BuildPlan:
    """`plan` with the columns of each build, and with those failed whose references are broken.

    It runs no model, and reads rows only to name the columns of a PIVOT.
    """
    sight = _Foresight(lake, engines, plan.tables, plan.forecast, warn)
    steps = {step.key: step for step in plan.to_build}
    sight.look_at(steps)
    sight.follow_references(plan.goal.project.values() if plan.goal else (), steps)
    outcomes = {
        **plan.forecast,
        **{key: replace(steps[key], columns=columns) for key, columns in sight.columns.items()},
        **{key: Failed(tuple(errors)) for key, errors in sight.errors.items()},
    }
    return replace(plan, forecast=hold_back(outcomes, {}, {key: plan.definition(key) for key in outcomes}))


@dataclass
class _Foresight:
    lake: Lake
    engines: Engines
    tables: Tables
    outcomes: Outcomes
    warn: Callable[..., None]
    columns: dict[str, Columns] = field(default_factory=dict)
    """Of each model that would be built, where they can be told."""
    errors: dict[str, list[RebleError]] = field(default_factory=dict)
    _guessed: set[str] = field(default_factory=set)
    """The broken models and their descendants, whose columns may not be what they will get."""

    def look_at(self, steps: Mapping[str, ToBuild]) -> None:
        if unbound := [step.definition.name for step in steps.values() if not self._look_at(step)]:
            self.warn(f"Only a build can tell the columns that these read: {listed(unbound)}.")
        self._bind_check_files(steps)

    def follow_references(self, project: Iterable[Definition], built: Collection[str]) -> None:
        """A model that is not in scope may refer to one that is."""
        for owner, check in ((it, check) for it in project for check in it.checks):
            if check.kind is not CheckKind.REFERENCES:
                continue
            for key, names in zip(check.inputs, (check.columns, check.targets), strict=True):
                has = self.columns.get(key) if key in built and key not in self._guessed else None
                for name in (it for it in names if has and not find_column(has, it)):
                    why = f"`{check.name}` names the column {name!r}, which {bare(key)} does not have."
                    self.errors.setdefault(key, []).append(
                        ModelError(str(Problem(why, owner.path, check.line)))
                    )

    def _look_at(self, step: ToBuild) -> bool:
        """False for a query that could not be bound, though no fault upstream accounts for it."""
        key, definition = step.key, step.definition
        awaited = [it for it, version in step.parents.items() if version is None]
        if definition.language is not Language.SQL:
            # Code that is not edited is taken to give the same columns, if it is given the same.
            if (
                step.reason is not Reason.EDITED
                and key in self.tables
                and all(map(self._keeps_names, awaited))
            ):
                self.columns[key] = self._in_production(key)
            return True
        if not self._guessed.isdisjoint(awaited):
            self._guessed.add(key)
        query = self.engines.query(key, definition, step.given.params)
        if awaited and (_pivots(definition) or not self.columns.keys() >= set(awaited)):
            return key in self._guessed
        inputs: dict[str, Relation] = {it.table: self.lake.relation(it) for it in step.versions}
        inputs |= {it: Shape(it, self.columns[it]) for it in awaited}
        found = self._bind(definition, query, inputs)
        errors = list(found.errors)
        if found.columns is not None:
            self.columns[key] = self._as_stored(step, found.columns)
            errors += () if errors or key in self._guessed else self._header_errors(step)
        if errors:
            self.errors[key] = errors
            self._guessed |= {key} if found.errors else set()
        return True

    def _bind(self, definition: Definition, query: Query, inputs: Mapping[str, Relation]) -> Bound:
        had = {key: self._in_production(key) for key in inputs if key in self.tables}
        describe = partial(self.engines.binder(definition).describe, query)
        return bind(describe, query, inputs, had, is_guess=not self._guessed.isdisjoint(inputs))

    def _in_production(self, key: str) -> Columns:
        return self.lake.stored(self.tables[key].head).columns

    def _keeps_names(self, key: str) -> bool:
        if key not in self.columns or key not in self.tables:
            return False
        return [it.name for it in self.columns[key]] == [it.name for it in self._in_production(key)]

    def _as_stored(self, step: ToBuild, given: Columns) -> Columns:
        """A table that keeps history has more columns than its query gives."""
        added = VALIDITY if step.definition.keeps_versions else ()
        start, gone = step.keeping and step.keeping.start, labels_of(self.lake, step).renamed
        older = (it for it in self.lake.stored(start).columns if it.name not in gone) if start else ()
        return (*given, *(it for it in older if not find_column((*given, *added), it.name)), *added)

    def _header_errors(self, step: ToBuild) -> Iterator[RebleError]:
        definition, columns = step.definition, self.columns[step.key]
        query = self.engines.query(step.key, definition, step.given.params)
        check, rows = self.engines.binder(definition).check_rows, Shape(step.key, columns)
        attempts: list[tuple[str, Callable[[], object]]] = [
            (it.name, partial(check, query, rows, [it])) for it in definition.header_checks
        ]
        named = [("partition_by", it.column) for it in definition.layout.partition_by]
        named += [("sort_by", it.column) for it in definition.layout.sort_by]
        attempts += [
            (f"{word}: {it}", partial(require_column, query, columns, it, word)) for word, it in named
        ]
        attempts.append(("", partial(require_true_header, self.lake, step, columns, self.warn)))
        for written, attempt in attempts:
            try:
                attempt()
            except (ModelError, LineageError) as error:
                yield (
                    on_line(error, query, ".*?".join(re.findall(r"[^\W_]+", written)[:3]))
                    if written
                    else error
                )

    def _bind_check_files(self, steps: Mapping[str, ToBuild]) -> None:
        owners = {it: step for step in steps.values() for it in step.definition.checks}
        for check, owner in owners.items():
            if check.kind is CheckKind.QUERY and (errors := self._check_errors(check, owner.definition)):
                self.errors.setdefault(owner.key, []).extend(errors)

    def _check_errors(self, check: Check, owner: Definition) -> Sequence[RebleError]:
        query = check_as_query(check, owner, self.lake.config.namespace)
        known = {*self.tables, *self.outcomes, *self.lake.unreadable}
        if missing := [key for key in check.inputs if key not in known]:
            return [
                on_line(
                    LineageError(f"{place(query)}: There is no table {key}."), query, re.escape(bare(key))
                )
                for key in missing
            ]
        inputs = {key: Shape(key, found) for key in check.inputs if (found := self._columns_of(key))}
        can_tell = len(inputs) == len(check.inputs) and not _pivots(check)
        return self._bind(owner, query, inputs).errors if can_tell else ()

    def _columns_of(self, key: str) -> Columns | None:
        """As the branch will have them."""
        outcome = self.outcomes.get(key, Current())
        if not isinstance(outcome, Current) or key not in self.tables:
            return self.columns.get(key)
        return self.lake.stored(outcome.version or self.tables[key].head).columns


def _pivots(query: Definition | Check) -> bool:
    """Whether rows may decide its columns."""
    texts = (query.text, *(part.text for part in query.parts))
    return any(_PIVOT.search(split_comments(it, Language.SQL).code) for it in texts)
