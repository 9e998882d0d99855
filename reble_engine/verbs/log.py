"""Who published what, and why. Tables remember the recent publishes, and the state store the older ones."""

from dataclasses import replace

from reble_engine.contract.errors import ConfigError
from reble_engine.contract.requests import LogRequest
from reble_engine.contract.results import LogData, LogEntry
from reble_engine.plan.production import foreign_change, other_tools_write
from reble_engine.plan.publishing import log_entry
from reble_engine.session.past import observe_past
from reble_engine.session.session import Session
from reble_engine.session.workbench import Workbench


def log(session: Session, request: LogRequest) -> LogData:
    session.read_only = True
    if request.limit < 1:
        raise ConfigError(f"--limit is 1 or more, not {request.limit}.")
    key, bench = None if request.model is None else _key(session, request.model), Workbench(session)
    seen = observe_past(bench, [key] if key else [])
    tables = [table for it, table in seen.tables.items() if key in (None, it)]
    entries = {
        (it.publish_id, it.table.lower()): it for it in session.state.history.entries(key, request.limit + 1)
    }
    # The store has the causes as the publish saw them, before any snapshot expired.
    causes = {place: it.causes for place, it in entries.items()}
    remembered = {
        (it.publish_id, table.key): (table, it) for table in tables for it in reversed(table.publications)
    }
    entries |= {place: log_entry(*it, causes.get(place, ())) for place, it in remembered.items()}
    if len(entries) > request.limit:
        session.warn(f"Only the newest {request.limit} entries are shown. --limit shows more.")
    for table in tables:
        if table.promoted.fingerprint and foreign_change(table):
            session.warn(f"{other_tools_write(table)} since its last publish.")

    def complete(entry: LogEntry) -> LogEntry:
        if not entry.causes and (known := remembered.get((entry.publish_id, entry.table.lower()))):
            entry = replace(entry, causes=seen.causes(*known))
        return bench.credit.given(entry)

    newest = sorted(entries.values(), key=lambda it: (-it.at, it.table))[: request.limit]
    return LogData(tuple(map(complete, newest)))


def _key(session: Session, name: str) -> str:
    """A model of this checkout, or else a table in any of the project's namespaces."""
    if (key := session.project.names.key(name)) in session.project.keys:
        return key
    spellings = [name] if "." in name else [f"{it}.{name}" for it in session.lake.project_namespaces()]
    found = (key for key in map(str.lower, spellings) if key in session.lake.observe([key]))
    return next(found, None) or session.project.find(name).key
