"""`status --production`: how fresh each model is, and whether production has the checkout's definitions."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from reble_engine.apply.freshness import FreshnessChecks
from reble_engine.apply.held import find_holds
from reble_engine.apply.observe import Observation
from reble_engine.contract.errors import DriftError, RebleError, raise_problems
from reble_engine.contract.names import listed
from reble_engine.contract.production import Code, ModelState, ProductionStatus, RunPoint, SourceState
from reble_engine.contract.runs import PastRun
from reble_engine.plan.freshness import last_rows_at
from reble_engine.plan.overlay import Definitions
from reble_engine.plan.standing import failed_builds, in_production, model_states
from reble_engine.project.source_checks import Freshness, freshness_rules
from reble_engine.session.session import Session
from reble_engine.session.workbench import Workbench

_RUNS = 30
_DIFFERENCES = {
    Code.DIFFERS: "This checkout and production have different definitions of {}.",
    Code.EARLIER: "This checkout has an earlier definition of {} than production has.",
    Code.NEW: "This checkout has {}, which production does not.",
    Code.NO_FILE: "This checkout has no file for {}. Update the checkout, or `reble drop` the table.",
}


def production_status(session: Session) -> ProductionStatus:
    bench, config = Workbench(session), session.config
    rules = freshness_rules(config, session.project.names)
    seen = bench.observe_all({*bench.inputs, *(rule.key for rule in rules)}, needed=session.project.keys)
    seen = seen.on(replace(seen.branch, base_ref=config.warehouse.default_base))
    session.keep_older_comments(seen.tables.values())
    keys, project = session.project.keys, in_production(seen.tables, session.project.keys)
    checkout = dict.fromkeys(keys) | dict(bench.checkout(strict=False))
    holds = find_holds(seen, project, replace(bench.pipeline.checks, emit=lambda *_, **__: None))
    runs = session.state.runs.recent(_RUNS)
    models = model_states(seen.tables, project, checkout, failed_builds(seen.tables, runs) | holds, seen.at)
    _fail_on_differences(session, models)
    return ProductionStatus(
        namespace=config.namespace,
        base_ref=seen.branch.base_ref,
        at=seen.at,
        matches_checkout=not session.failed,
        models=tuple(models),
        sources=tuple(_sources(bench, seen, project, rules)),
        lineage={seen.tables[key].name: seen.names(it.inputs) for key, it in sorted(project.items())},
        runs=tuple(map(_point, reversed(runs))),
    )


def _point(run: PastRun) -> RunPoint:
    written = sum(it.rows_written or 0 for it in run.results)
    return RunPoint(run.run_id, run.at, run.outcome, run.verb == "refresh", written, run.duration_ms)


def _fail_on_differences(session: Session, models: Sequence[ModelState]) -> None:
    try:
        raise_problems(session.project.problems)
    except RebleError as error:
        session.fail(error)
    for code, message in _DIFFERENCES.items():
        if names := [it.model for it in models if it.code is code]:
            session.fail(DriftError(message.format(listed(names))))


def _sources(
    bench: Workbench, seen: Observation, project: Definitions, rules: Collection[Freshness]
) -> Iterator[SourceState]:
    answers = FreshnessChecks(bench.session.lake, bench.engines).run(seen, rules)
    late = {
        rule.key: bench.session.redact(str(it) if isinstance(it, RebleError) else it.detail or "") or None
        for rule, it in zip(rules, answers, strict=True)
    }
    read = {key for it in project.values() for key in it.inputs} - project.keys()
    for key in sorted(read | late.keys(), key=lambda key: (not late.get(key), key)):
        table = seen.tables.get(key)
        name, at = (table.name, last_rows_at(table)) if table else (key, None)
        yield SourceState(name, at, late.get(key))
