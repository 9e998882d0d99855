"""Fast-forward production to a change-set's branch."""

from contextlib import ExitStack
from dataclasses import replace

from reble_engine.apply.applied import Applied
from reble_engine.apply.committed import require_committed
from reble_engine.apply.leases import changeset_claim
from reble_engine.apply.observe import Observation
from reble_engine.apply.pipeline import Policy
from reble_engine.contract.data import DiffOptions
from reble_engine.contract.errors import BlockedError, CheckError, ConfigError, RebleError
from reble_engine.contract.names import listed
from reble_engine.contract.records import Position
from reble_engine.contract.requests import PromoteRequest
from reble_engine.contract.results import PromoteData, PublishStatus
from reble_engine.plan.binding import differs_from_checkout, differs_from_ids
from reble_engine.plan.build import plan_as_built
from reble_engine.plan.drift import explain_drift
from reble_engine.plan.goals import replay_goal
from reble_engine.plan.overlay import unrefreshed
from reble_engine.plan.promotion import PromotionPlan, plan_promotion, standing_promotes
from reble_engine.plan.publishing import Publishing
from reble_engine.session.journal import Journal
from reble_engine.session.session import Session
from reble_engine.session.workbench import Workbench

_ATTEMPTS = 3


def promote(session: Session, request: PromoteRequest) -> PromoteData:
    """Others may publish during the first rebuild. They wait for a second, so that it cannot lose again."""
    session.read_only = request.dry_run
    bench, files = Workbench(session), session.project.keys
    target, data = bench.target(request.change_set, request.branch), PromoteData(dry_run=request.dry_run)
    if request.approved_by is not None and request.expect is None:
        raise ConfigError("--approved-by goes with --expect REVIEW_ID, which says what was approved.")
    journal, claim = Journal(bench, "promote"), changeset_claim(target.changeset)
    with session.hold([claim]), journal.keeping(target.changeset), ExitStack() as publishing:
        for attempt in range(1, _ATTEMPTS + 1):
            publishing.enter_context(bench.publishing())
            seen = bench.observe(target, files)
            _require_callers_build(bench, seen, request)
            # After its own rebuild a promote lets sources be, or a busy one would starve it.
            source_drift = session.config.branching.source_drift and not data.rebuilt
            plan = plan_promotion(seen.tables, seen.branch, seen.branches, files, source_drift=source_drift)
            data = replace(
                data,
                drifted=data.drifted or plan.drift,
                review_id=seen.branch.review_id,
                code_id=seen.branch.code_id,
            )
            if not plan.ready and (request.ff_only or request.expect is not None or not plan.can_be_rebuilt):
                return _refuse(bench, seen, plan, data)
            _require_committed(session, seen, plan)
            if not plan.ready and attempt == 1:
                publishing.close()
            applied = _apply(bench, journal, seen, plan, request)
            data = _with_results(bench, data, applied)
            if not applied.race:
                break
        session.fail(*applied.failures)
    return data if session.failed or data.dry_run or not data.rebuilt else _with_diff(bench, data, applied)


def _apply(
    bench: Workbench, journal: Journal, seen: Observation, plan: PromotionPlan, request: PromoteRequest
) -> Applied:
    tables, branch, files = seen.tables, seen.branch, bench.session.project.keys
    for table in unrefreshed(tables, files, plan.project):
        if (definition := table.promoted_definition) and branch.pending.keys() & definition.inputs:
            bench.session.warn(
                f"{table.name} reads this branch's models, but has no file here and is not rebuilt."
            )
    if plan.ready:
        build = plan_as_built(tables, branch, plan.tables)
    else:
        build = bench.plan(seen, replay_goal(tables, branch, files, seen.at))
    how = Publishing(
        overwrite=bench.overwritten(request.overwrite, {*files, *plan.project}),
        resumes=branch.publication,
        approved_by=request.approved_by,
    )
    return journal.apply(
        seen, build, Policy(how, request.dry_run), replace(bench.job_for(build), replayed=True)
    )


def _with_results(bench: Workbench, data: PromoteData, applied: Applied) -> PromoteData:
    pipeline, progress = bench.pipeline, applied.progress
    done = pipeline.publisher.describe(
        applied.seen, _already_published(applied.seen), PublishStatus.UP_TO_DATE
    )
    moved = {name: it for name, it in data.results.items() if it.status is PublishStatus.PROMOTED}
    rebuilt = pipeline.results(applied, dry_run=data.dry_run).values() if applied.plan.goal else data.rebuilt
    return replace(
        data,
        results={**done, **moved, **progress.results},
        rebuilt=tuple(rebuilt),
        review_id=applied.seen.branch.review_id if applied.plan.goal and not data.dry_run else data.review_id,
        checks=applied.checks,
        publish_id=progress.publish_id,
        atomic=progress.atomic,
    )


def _with_diff(bench: Workbench, data: PromoteData, applied: Applied) -> PromoteData:
    """The rows that the rebuild changed. They are published by now, so a failure here is only a warning."""
    try:
        diffs = [bench.comparer.compare(applied.seen, key, DiffOptions()) for key in applied.on_branch]
    except RebleError as error:
        bench.session.warn(f"Published, but the new rows could not be compared. {error}")
        return data
    return replace(data, promote_diff={diff.table: diff for diff in diffs})


def _already_published(seen: Observation) -> dict[str, Position]:
    """What an earlier try moved: on this branch, or else in the change-set's last promote."""
    if seen.branch.pending:
        return {key: it.published.after for key, it in seen.branch.built.items() if it.published}
    entries = standing_promotes(seen.tables, seen.branch.changeset)
    last = max((entry for _, entry in entries), key=lambda entry: entry.at, default=None)
    return {
        key: seen.tables[key].position for key, it in entries if last and it.publish_id == last.publish_id
    }


def _require_callers_build(bench: Workbench, seen: Observation, request: PromoteRequest) -> None:
    """The branch must hold what the caller reviewed or built: by its id, or else as the checkout has it."""
    branch, project = seen.branch, bench.session.project
    if request.expect is not None or request.expect_code is not None:
        promoted = [entry for _, entry in standing_promotes(seen.tables, branch.changeset)]
        differences = list(differs_from_ids(branch, promoted, request.expect, request.expect_code))
    elif branch.is_resuming:
        return
    else:
        broken = project.keys - project.models.keys()
        differences = list(
            differs_from_checkout(branch, seen.tables, bench.edits(seen), broken, bench.caller())
        )
    if differences:
        raise BlockedError(*differences)


def _require_committed(session: Session, seen: Observation, plan: PromotionPlan) -> None:
    """Check the definitions that would be published. A rebuild takes only the edits from the branch."""
    if seen.branch.is_resuming:
        return  # It has passed this already, and must be free to finish.
    project = session.project
    published = (
        plan.project if plan.ready else replay_goal(seen.tables, seen.branch, project.keys, seen.at).project
    )
    with session.parses.in_use():
        require_committed(session.config, seen, published, project.older)


def _refuse(bench: Workbench, seen: Observation, plan: PromotionPlan, data: PromoteData) -> PromoteData:
    error: RebleError
    if plan.refusals:
        error = BlockedError(*plan.refusals)
    elif plan.failed_checks:
        advice = "Fix the model or its source, then `reble run --repin`."
        error = CheckError(*(f"{check} failed when it was built. {advice}" for check in plan.failed_checks))
    elif plan.unbuilt:
        names = listed(seen.names(plan.unbuilt))
        error = BlockedError(
            f"Not built from the branch as it stands: {names}. `reble run` builds the rest. "
            "To start again from production's source rows, `reble branch discard` first."
        )
    else:
        advice = "`reble run --repin` rebuilds for a new review. A plain `reble promote` also publishes."
        error = BlockedError(*map(explain_drift, plan.drift), advice)
    bench.session.fail(error)
    if plan.drift and not data.dry_run:
        bench.pins.ask_for_fresh(seen, [drift.table.lower() for drift in plan.drift])
    return replace(data, drifted=plan.drift)
