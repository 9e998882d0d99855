"""Read-only SQL over a change-set's view of the warehouse."""

from dataclasses import replace

from reble_engine.apply.observe import based_on, project_tables
from reble_engine.contract.data import Query
from reble_engine.contract.definitions import Params
from reble_engine.contract.errors import ConfigError, LineageError, Problem
from reble_engine.contract.names import bare, listed
from reble_engine.contract.records import Version
from reble_engine.contract.requests import QueryRequest
from reble_engine.contract.results import QueryData
from reble_engine.contract.tables import MAIN
from reble_engine.plan.branches import Tables
from reble_engine.plan.production import definition_if_unmodified
from reble_engine.project import Project, dialect_of, has_templates
from reble_engine.project.namespaces import Names
from reble_engine.project.parts import BrokenPartError, Folded, Uses
from reble_engine.session.past import read_as_of
from reble_engine.session.session import Session
from reble_engine.session.workbench import Workbench
from reble_engine.sql import SqlError

_NAME = "the query"

Reading = dict[str, tuple[Version, str]]
"""Each table's version, and where that was found."""


def query(session: Session, request: QueryRequest) -> QueryData:
    session.read_only = True
    config = session.config
    if request.limit < 0:
        raise ConfigError(f"--limit is 0 or more, not {request.limit}.")
    if request.as_of is not None and (request.ref or request.change_set or request.branch):
        raise ConfigError(
            "--as-of reads production as it was, so it does not go with --ref, --change-set or --branch."
        )
    names = _names(session)
    dialect = dialect_of(request.sql, config.lineage.dialect)
    try:
        parsed = names.parse(request.sql, dialect)
    except SqlError as error:
        raise LineageError(str(Problem(error.message, _NAME, error.line))) from None
    if parsed.placeholders:
        raise ConfigError(f"A query takes no params. Write a value in place of ${parsed.placeholders[0]}.")
    lines = {it.key: it.line for it in reversed(parsed.references)}
    folded = _fold(session.project, lines | session.project.library.calls(request.sql, dialect))
    keys = list(dict.fromkeys(key for key in (*reversed(lines), *folded.inputs) if key in folded.inputs))
    tables = session.lake.observe(keys)
    if missing := [key for key in keys if key not in tables]:
        advice = "A new model has one after `reble run`."
        raise LineageError(
            *(str(Problem(f"There is no table {key}. {advice}", _NAME, lines.get(key))) for key in missing)
        )
    reading = _reading(session, request, tables, keys)
    if request.as_of is not None and folded.parts:
        paths = listed({part.path for part in folded.parts})
        session.warn(f"The tables are read as they were, but {paths} as the checkout has it now.")
    inputs = {key: session.lake.relation(version) for key, (version, _) in reading.items()}
    resolved = names.resolved(it.written for it in parsed.references) | folded.names
    statement = Query(
        _NAME,
        request.sql,
        config.namespace,
        dialect,
        params=_params(folded),
        parts=folded.parts,
        names=resolved,
    )
    data = session.compute.select(statement, inputs, request.limit)
    return replace(data, read={inputs[key].name: where for key, (_, where) in reading.items()})


def _fold(project: Project, uses: Uses) -> Folded:
    """Macros and inline models have no table, so they are the checkout's, whichever ref is read."""
    try:
        return project.library.fold(uses)
    except BrokenPartError:
        raise LineageError(*map(str, project.problems or project.warnings)) from None


def _params(folded: Folded) -> Params:
    """Those that inline models have in their settings."""
    params: dict[str, object] = {}
    for piece in folded.pieces:
        for name, value in piece.params.items():
            if has_templates(value) or params.setdefault(name.lower(), value) != value:
                raise ConfigError(
                    f"{piece.part.path}: ${name} has no one value outside a run. Query a model that reads it."
                )
    for piece in folded.pieces:
        for name in (it for it in piece.placeholders if it.lower() not in params):
            raise ConfigError(
                f"A query takes no params, and {piece.part.path} uses ${name}. Query a model that uses it."
            )
    return params


def _names(session: Session) -> Names:
    """The checkout's models, and then those in other namespaces that only the catalog knows."""
    names, lake = session.project.names, session.lake
    if len(lake.project_namespaces()) == 1 and names.sources == names.home:
        return names
    promoted = {bare(key): key for key, it in project_tables(lake).items() if definition_if_unmodified(it)}
    return replace(names, models={**promoted, **names.models})


def _reading(session: Session, request: QueryRequest, tables: Tables, keys: list[str]) -> Reading:
    if request.as_of is not None:
        return read_as_of(session, keys, request.as_of)
    return (
        _at_ref(session, tables, keys, request.ref) if request.ref else _in_changeset(session, request, keys)
    )


def _in_changeset(session: Session, request: QueryRequest, keys: list[str]) -> Reading:
    bench = Workbench(session)
    seen = bench.observe(bench.target(request.change_set, request.branch), keys)
    found: Reading = {key: (seen.tables[key].head, seen.branch.base_ref) for key in keys}
    found |= {key: (pin.version, "pin") for key, pin in seen.pins.items()}
    found |= {key: (built.version, "branch") for key, built in seen.branch.pending.items()}
    return {key: found[key] for key in keys}


def _at_ref(session: Session, tables: Tables, keys: list[str], ref: str) -> Reading:
    """A table that lacks the ref is read in production."""
    base = MAIN if ref == MAIN else session.config.warehouse.default_base
    anywhere = ref == base or any(ref in table.refs for table in tables.values())
    if not anywhere and all(ref not in table.refs for table in session.lake.observe(project=True).values()):
        raise ConfigError(f"No table has a ref called {ref}. `reble branch list` names the data branches.")
    found: Reading = {}
    for key, table in based_on({key: tables[key] for key in keys}, base).items():
        snapshot_id = None if ref == base else table.ref(ref)
        found[key] = (table.head, base) if snapshot_id is None else (table.at(snapshot_id), ref)
    return found
