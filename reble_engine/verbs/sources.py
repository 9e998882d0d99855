"""Which source tables the project reads, and where each stands."""

from reble_engine.apply.observe import based_on, project_tables
from reble_engine.contract.errors import raise_problems
from reble_engine.contract.requests import SourcesRequest
from reble_engine.contract.results import SourcesData, SourceVersion
from reble_engine.session.session import Session


def sources(session: Session, request: SourcesRequest) -> SourcesData:
    """Loads the sources alone, since a watcher asks again and again."""
    keys = _read_by_files(session) if session.project.keys else _read_by_production(session)
    tables = based_on(session.lake.observe(keys), session.config.warehouse.default_base)
    session.warn(*(f"The source table {key} does not exist." for key in sorted(keys - tables.keys())))
    found = {}
    for table in (tables[key] for key in sorted(keys & tables.keys())):
        *_, origin = table.same_rows(table.head.snapshot_id)
        found[table.name] = SourceVersion(origin, table.head.schema_id)
    return SourcesData(found)


def _read_by_files(session: Session) -> set[str]:
    # A broken file does not stop a refresh, so it must not stop the watcher that starts one.
    definitions = {key: model.definition for key, model in session.project.models.items()}
    raise_problems(() if definitions else session.project.problems)
    session.warn(*map(str, session.project.problems))
    broken = session.lake.observe(session.project.keys - definitions.keys()).values()
    promoted = [it for table in broken if (it := table.promoted_definition)]
    return {key for it in (*definitions.values(), *promoted) for key in it.inputs} - session.project.keys


def _read_by_production(session: Session) -> set[str]:
    """For a folder with no models, as on a host that has only the catalog's address."""
    raise_problems(session.project.problems)
    tables = based_on(project_tables(session.lake), session.config.warehouse.default_base)
    promoted = {key: it for key, table in tables.items() if (it := table.promoted_definition)}
    if not promoted:
        session.warn(f"There are no model files here, and no promoted models in {session.config.namespace}.")
    return {key for it in promoted.values() for key in it.inputs} - promoted.keys()
