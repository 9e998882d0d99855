"""Remove the table of a model whose file is gone, with the files that Reble wrote for it."""

from reble_engine.apply.observe import Observation, with_past_inputs
from reble_engine.config.nodes import suggest
from reble_engine.contract.errors import BlockedError, ConfigError, ConflictError, LineageError
from reble_engine.contract.names import bare, listed
from reble_engine.contract.requests import DropRequest
from reble_engine.contract.results import DropData, LogEntry
from reble_engine.contract.tables import MAIN, TableState
from reble_engine.lake.write import cleanup
from reble_engine.plan.drop import obstacles
from reble_engine.plan.history import keeps_rows
from reble_engine.plan.publishing import rows_at
from reble_engine.session.session import Session
from reble_engine.session.workbench import Workbench
from reble_engine.state import Claim


def drop(session: Session, request: DropRequest) -> DropData:
    session.read_only = request.dry_run
    if (base := session.config.warehouse.default_base) != MAIN:
        raise ConfigError(f"`warehouse.default_base` is {base}, but a drop would remove main's rows too.")
    bench = Workbench(session)
    keys = bench.checkout().keys()  # A file that cannot be read may be one that reads the table.
    with session.hold([Claim("gc")]), bench.publishing():
        seen = bench.observe_all([session.project.names.key(request.model.lower())], keys)
        table, files = _find(seen, request.model), bench.checkout_for(seen)
        if reasons := list(obstacles(table, seen.tables, files, seen.branches, seen.pin_names)):
            raise BlockedError(*reasons)
        handle = session.lake.handle(table.key)
        if doubt := cleanup.doubt(handle):
            raise BlockedError(f"{table.name} is kept, since its files may not be its own: {doubt}.")
        if not bench.overwritten(request.overwrite, [table.key]) and keeps_rows(table):
            raise BlockedError(
                f"{table.name} keeps history, which no rebuild can bring back. To lose it, drop with "
                f"`--overwrite {table.name}`."
            )
        doomed = cleanup.table_files(handle)
        if not request.dry_run:
            past = with_past_inputs(session.lake, seen)
            if not cleanup.drop(handle, table):
                raise ConflictError(f"Someone else changed {table.name} meanwhile, so it was not dropped.")
            _keep_in_log(bench, past, table)
            cleanup.delete_files(handle, doomed)
    size = sum(file.size for file in doomed)
    return DropData(table.name, rows_at(table, table.position), len(doomed), size, request.dry_run)


def _find(seen: Observation, name: str) -> TableState:
    """By name or by `namespace.name`. A model's table comes before a source of the same name."""
    wanted = name.lower()
    named = [it for key, it in seen.tables.items() if wanted in (key, bare(key))]
    ours = [it for it in named if it.definitions]
    if len(ours) > 1:
        raise ConfigError(f"{name} may mean {listed(it.name for it in ours)}. Give its namespace too.")
    if not named:
        models = (bare(key) for key, it in seen.tables.items() if it.definitions)
        raise LineageError(f"There is no table `{name}`. {suggest(wanted, models)}")
    return (ours or named)[0]


def _keep_in_log(bench: Workbench, past: Observation, table: TableState) -> None:
    """The table remembered its own publishes. From now on only the state store can."""
    session = bench.session
    dropped = LogEntry(bench.job.run_id, table.name, "drop", session.now(), session.who, changeset="")
    publishes = (past.entry_to_keep(table, it) for it in table.publications)
    session.state.history.add([*publishes, dropped])
