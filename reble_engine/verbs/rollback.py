"""Undo a publish: rows, schema and promoted definition together."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from reble_engine.apply.leases import changeset_claim, publish_claim
from reble_engine.apply.pipeline import Policy
from reble_engine.contract.definitions import Definition
from reble_engine.contract.names import listed
from reble_engine.contract.records import Purpose
from reble_engine.contract.requests import RollbackRequest
from reble_engine.contract.results import PublishStatus, RollbackData
from reble_engine.plan.branches import DAY
from reble_engine.plan.build import plan_as_built
from reble_engine.plan.overlay import reads
from reble_engine.plan.publishing import Publishing
from reble_engine.plan.rollback import RollbackPlan, find_publish, plan_rollback
from reble_engine.session.journal import Journal
from reble_engine.session.session import Session
from reble_engine.session.workbench import Workbench


def rollback(session: Session, request: RollbackRequest) -> RollbackData:
    session.read_only = request.dry_run
    bench, files = Workbench(session), session.project.keys
    target = bench.target(request.change_set, request.branch, Purpose.ROLLBACK)
    journal = Journal(bench, "rollback")
    claims = [changeset_claim(target.changeset), publish_claim(session.config.namespace)]
    # The publish lease is kept through a rebuild: nothing should be stacked on what is being undone.
    with session.hold(claims), journal.keeping(target.changeset):
        seen = bench.observe(target, files)
        since = seen.at - session.config.gc.retention_days * DAY
        entries = find_publish(seen.tables, target.changeset, request.publish, since)
        earlier = [
            definition
            for key, it in entries.items()
            if (definition := seen.tables[key].definitions.get(it.before.fingerprint or ""))
        ]
        if unseen := {key for it in earlier for key in reads(it)} - seen.tables.keys():
            seen = bench.observe(target, files, unseen)
        overwrite = bench.overwritten(request.overwrite, {*files, *entries})
        plan = plan_rollback(seen.tables, entries, files, since, seen.at, overwrite)
        _warn(session, plan)
        session.warn(
            *(
                f"The history that {name} had before that promote has expired, so this cannot bring it back."
                for name in seen.names(plan.restarted)
            )
        )
        if plan.moves and not plan.rebuild:
            session.warn(*_lost_inputs(earlier, {*seen.tables, *seen.unreadable}))
        publish_id, pipeline = plan.publish.publish_id, bench.pipeline
        begun = (it for table in seen.tables.values() for it in table.history if it.undoes == publish_id)
        how = Publishing(overwrite=overwrite, resumes=next(begun, None), undoes=entries, restores=plan.moves)
        build = (
            bench.plan(seen, plan.rebuild) if plan.rebuild else plan_as_built(seen.tables, seen.branch, ())
        )
        applied = journal.apply(
            seen, build, Policy(how, request.dry_run), replace(bench.job_for(build), replayed=True)
        )
        session.fail(*applied.failures)
    undone = {key: seen.tables[key].position for key in plan.undone}
    return RollbackData(
        undone=publish_id,
        results={
            **pipeline.publisher.describe(seen, undone, PublishStatus.UP_TO_DATE),
            **applied.progress.results,
        },
        rebuilt=tuple(pipeline.results(applied, dry_run=request.dry_run).values()),
        checks=applied.checks,
        dry_run=request.dry_run,
        atomic=applied.progress.atomic,
    )


def _lost_inputs(earlier: Iterable[Definition], tables: Collection[str]) -> Iterator[str]:
    """Moving a ref back needs no input, but the next refresh does."""
    for definition in earlier:
        if gone := sorted(key for key in reads(definition) if key not in tables):
            yield (
                f"The earlier {definition.name} reads {listed(gone)}, which production no longer has. Its "
                "rows come back, but its refreshes will fail until you promote SQL that can run."
            )


def _warn(session: Session, plan: RollbackPlan) -> None:
    if not plan.moves and not plan.rebuild:
        session.warn(
            f"The publish {plan.publish.publish_id} is already undone. To go further back, name another "
            "from `reble log` with --publish."
        )
    elif plan.publish.purpose is Purpose.REFRESH:
        session.warn(
            "This undoes a refresh. The next one publishes the same rows again unless the source is fixed."
        )
    else:
        session.warn("The model files still hold the SQL that this undoes. Revert or mend them too.")
