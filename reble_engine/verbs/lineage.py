"""Which tables each model reads, from the files alone. Or, with the catalog, one column's lineage."""

from dataclasses import replace
from typing import TypeVar, cast

from reble_engine.config.nodes import suggest
from reble_engine.contract.definitions import Definition
from reble_engine.contract.errors import LineageError, raise_problems
from reble_engine.contract.lineage import ColumnLineage
from reble_engine.contract.requests import LineageRequest
from reble_engine.contract.results import LineageData, PromoteData, RollbackData, RunData
from reble_engine.project import Project, ancestors, descendants, order
from reble_engine.session.session import Session

T = TypeVar("T")


def lineage(session: Session, request: LineageRequest) -> LineageData:
    """With a model or a source: what it reads and what reads it, at any distance."""
    project = session.offline_project()
    raise_problems(project.problems)
    graph = project.written_graph
    if request.model is None:
        return LineageData({key: graph[key] for key in order(graph)}, inline=tuple(project.inline))
    focus, column = _find(project, request.model)
    related = {focus} | ancestors(graph, [focus]) | descendants(graph, [focus])
    models = (key for key in order(graph) if key in related)
    shown = {key: tuple(it for it in graph[key] if it in related) for key in models}
    data = LineageData(shown, focus, tuple(key for key in project.inline if key in shown))
    return data if column is None else replace(data, column=_column(session, focus, column))


def with_column_lineage(session: Session, data: T) -> T:
    """A verb's `data` with the lineage of what it built or published. A fault here is only a warning."""
    if not isinstance(data, RunData | PromoteData | RollbackData) or data.dry_run:
        return data
    from reble_engine.apply.lineage.built import lineage_of_built
    from reble_engine.apply.lineage.tracer import Tracer
    from reble_engine.session.workbench import Workbench

    try:
        found = lineage_of_built(
            Tracer(session.lake, Workbench(session).engines, session.lake.observe()), data
        )
    except Exception as error:  # noqa: BLE001
        session.warn(f"The result has no column lineage: {error}")
        return data
    return cast(T, replace(data, column_lineage=found))


def _find(project: Project, name: str) -> tuple[str, str | None]:
    """The table's key, and the column if one follows. `a.b` is a table if there is one of that name."""
    graph, words = project.written_graph, name.split(".")
    read, errors = {key for inputs in graph.values() for key in inputs}, []
    for length in range(len(words), 0, -1):
        table, column = ".".join(words[:length]), ".".join(words[length:]) if words[length:] else None
        try:
            meant = project.names.key(table)
            return meant if meant in read else project.find(table, inline=True).key, column
        except LineageError as error:
            errors.append(error)
    is_table = ".".join(words[:-1]).lower() in {"", *(key.rpartition(".")[0] for key in (*graph, *read))}
    raise errors[0 if is_table else 1]


def _column(session: Session, table: str, name: str) -> ColumnLineage:
    from reble_engine.apply.lineage.paths import follow  # These import DuckDB.
    from reble_engine.apply.lineage.tracer import Tracer
    from reble_engine.compute.columns import find_column
    from reble_engine.session.workbench import Workbench

    session.go_online()
    models = _models_around(session.project, table)
    tables = session.lake.observe({table, *models, *(key for it in models.values() for key in it.inputs)})
    tracer = Tracer(session.lake, Workbench(session).engines, tables)
    traces = tracer.project(models, session.now())
    columns = traces[table].columns if table in traces else tracer.in_production(table)
    if columns is None and table not in traces:
        raise LineageError(f"The source {table} is not in the catalog, so it has no columns. Load it first.")
    column = find_column(columns or (), name)
    if not (column or (columns is None and name)):
        names = [it.name for it in columns or ()]
        raise LineageError(f"{table} has no column `{name}`. {suggest(name.lower(), names)}")
    files = (key for key, it in models.items() if it.language.is_data)
    found = follow(table, column.name if column else name, traces, files)
    session.warn(
        *(
            f"Cannot tell which columns {key} uses, since {reason}. Every input column is taken."
            for key, reason in found.unknown.items()
        )
    )
    return found


def _models_around(project: Project, table: str) -> dict[str, Definition]:
    """`table`, all that it feeds, and all that those read."""
    models = {key: it.definition for key, it in project.models.items()}
    if table in project.inline:
        # It is traced as a table. Any other inline model is part of its readers' plans.
        models[table] = project.inline[table].definition
        for key, it in models.items():
            if parts := [part for part in it.parts if part.name == table]:
                others = tuple(part for part in it.parts if part not in parts)
                models[key] = replace(it, parts=others, inputs=(*it.inputs, table))
    graph = {key: it.inputs for key, it in models.items()}
    fed = {table} | descendants(graph, [table])
    needed = fed | ancestors(graph, fed)
    return {key: it for key, it in models.items() if key in needed}
