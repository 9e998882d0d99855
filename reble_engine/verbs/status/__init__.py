"""Where a change-set stands, or production. It writes nothing, anywhere."""

from collections.abc import Collection

from reble_engine.apply.observe import Observation
from reble_engine.contract.errors import ConfigError, DriftError
from reble_engine.contract.requests import StatusRequest
from reble_engine.contract.results import CodeStatus, DataStatus, Drift, StatusData
from reble_engine.plan.branches import DAY
from reble_engine.plan.drift import explain_drift, pin_drift
from reble_engine.plan.edits import un_run_edits
from reble_engine.plan.overlay import Definitions, graph, left_behind, overlay
from reble_engine.plan.promotion import plan_promotion
from reble_engine.project import ancestors, descendants
from reble_engine.project.checks import CHECKS_FOLDER
from reble_engine.project.macros import MACROS_FOLDER
from reble_engine.session.session import Session
from reble_engine.session.workbench import Workbench
from reble_engine.verbs.status.production import production_status


def status(session: Session, request: StatusRequest) -> StatusData:
    session.read_only = True
    if not request.production:
        return _changeset_status(session, request)
    if request.change_set or request.branch:
        raise ConfigError("--production is about no change-set. Leave out --change-set and --branch.")
    found = production_status(session)
    return StatusData(_code_status(session), DataStatus(found.base_ref), production=found)


def _changeset_status(session: Session, request: StatusRequest) -> StatusData:
    bench, config = Workbench(session), session.config
    files, source_drift = bench.checkout(), config.branching.source_drift
    seen = bench.observe(bench.target(request.change_set, request.branch), files)
    tables, branch, edits = seen.tables, seen.branch, bench.edits(seen)
    plan = plan_promotion(tables, branch, seen.branches, files, source_drift=source_drift)
    session.warn(*plan.refusals, *edits.unclear.values())
    project = overlay(tables, files, edits.definitions)
    if drifted := (*plan.drift, *_unused_pins(seen, project, edits.definitions, source_drift)):
        session.fail(DriftError(*map(explain_drift, drifted)))
    un_run = (*un_run_edits(edits, tables, branch).values(), *seen.models(plan.unbuilt))
    created, touched = seen.lifetime or (None, None)
    data = DataStatus(
        branch=branch.name,
        last_run_id=session.state.runs.last_id(branch.changeset)
        or next((it.run_id for it in branch.records), None),
        scope=seen.models(plan.tables),
        un_run_changes=tuple(dict.fromkeys(un_run)),
        drifted=drifted,
        age_days=None if created is None else round((seen.at - created) / DAY, 2),
        expires_in_days=None
        if touched is None
        else round(config.branching.ttl_days - (seen.at - touched) / DAY, 2),
        left_behind=tuple(left_behind(tables, files, project)),
        failed_checks=plan.failed_checks,
    )
    flags = f" --branch {branch.name}" if request.change_set or request.branch else ""
    return StatusData(_code_status(session), data, _next_step(seen, data, flags))


def _code_status(session: Session) -> CodeStatus:
    config = session.config
    paths = [
        config.lineage.models_path,
        config.root / CHECKS_FOLDER,
        config.root / MACROS_FOLDER,
        config.path,
    ]
    return CodeStatus(session.git.uncommitted(paths) if session.git else ())


def _unused_pins(
    seen: Observation, project: Definitions, edited: Collection[str], source_drift: bool
) -> list[Drift]:
    """Pins that have drifted though nothing is built from them yet. The next run would still read them."""
    read = {it.version.table for record in seen.branch.records for it in record.inputs}
    lineage = graph(project)
    to_read = {it for key in {*edited, *descendants(lineage, edited)} for it in project[key].inputs}
    # A source that is read only through a pinned model is pinned just to mark the moment.
    skipped = read | (ancestors(lineage, seen.pins.keys() & project.keys()) - to_read)
    unused = (
        {} if seen.branch.is_resuming else {key: it for key, it in seen.pins.items() if key not in skipped}
    )
    return [
        it for key in sorted(unused) if (it := pin_drift(unused[key], seen.tables[key], sources=source_drift))
    ]


def _next_step(seen: Observation, data: DataStatus, flags: str) -> str | None:
    if seen.branch.unfinished:
        return f"A promote is unfinished. `reble promote{flags}` finishes it."
    if data.drifted:
        return f"`reble run --repin{flags}` rebuilds on production as it is now."
    if data.failed_checks:
        return f"Fix the model or its source, then `reble run --repin{flags}`."
    if data.un_run_changes:
        return f"`reble run{flags}` builds the edits."
    if data.scope:
        return (
            f"`reble diff{flags}` shows the rows that will change, and `reble promote{flags}` publishes them."
        )
    return None
