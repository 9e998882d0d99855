"""Free what nothing needs: expired change-sets, dead snapshots, and the files that they held."""

from reble_engine.apply.gc import Collector
from reble_engine.apply.leases import CHANGESET, changeset_claim
from reble_engine.apply.observe import Observation
from reble_engine.contract.errors import ConfigError
from reble_engine.contract.names import listed
from reble_engine.contract.requests import GcRequest
from reble_engine.contract.results import GcData
from reble_engine.plan.branches import DAY
from reble_engine.plan.gc import Limits, is_expired, plan_gc
from reble_engine.session.session import Session
from reble_engine.session.workbench import Workbench
from reble_engine.state import Claim


def gc(session: Session, request: GcRequest) -> GcData:
    session.read_only = request.dry_run
    if request.before is not None and not request.before >= 0:
        raise ConfigError(f"--before is a number of days, 0 or more, not {request.before}.")
    bench = Workbench(session)
    with session.hold([Claim("gc")]):
        # Taken first, so that nothing written by a run that starts from now on is old enough to go.
        started = session.now()
        leased = [lease.resource for lease in session.state.leases.held()]
        at_work = {name.removeprefix(CHANGESET) for name in leased if name.startswith(CHANGESET)}
        limits = _limits(session, request, started, busy=bool(at_work))
        idle_since = started - DAY * (
            session.config.branching.ttl_days if request.before is None else request.before
        )
        collector = Collector(
            session.lake, bench.pins, session.state.history, session.warn, limits, dry_run=request.dry_run
        )
        # Pins also lie on sources that only a model which is not yet built reads.
        wanted = bench.inputs | {
            it.version.table for row in session.state.changesets.all() for it in row.pins
        }
        expired = {
            it.branch.changeset for it in _expired(session, bench.observe_all(wanted), idle_since)
        } - at_work
        with session.hold(map(changeset_claim, sorted(expired))), bench.publishing():
            seen = bench.observe_all(wanted)
            gone = [it for it in _expired(session, seen, idle_since) if it.branch.changeset in expired]
            _clean_catalog(session, collector, seen, gone, limits)
        collector.delete_files()
        if not request.dry_run:
            session.state.trim(started)
    return collector.data


def _limits(session: Session, request: GcRequest, now: float, *, busy: bool) -> Limits:
    """While another verb is at work nothing younger than a day goes, since it may still need that."""
    settings, least = session.config.gc, DAY if busy else 0
    retention, grace = max(settings.retention_days * DAY, least), max(settings.grace_hours * 3600, least)
    return Limits(now - retention, now - grace, orphans=request.orphans and not busy)


def _expired(session: Session, seen: Observation, idle_since: float) -> list[Observation]:
    found = []
    for side in map(seen.on, seen.branches):
        if not is_expired(side.branch, (side.lifetime or (0, 0))[1], idle_since):
            continue
        if all(built.intact for built in side.branch.built.values()):
            found.append(side)
        else:
            name = side.branch.name
            session.warn(
                f"Another tool wrote to the branch {name}, so only `reble branch discard` removes it."
            )
    return found


def _clean_catalog(
    session: Session, collector: Collector, seen: Observation, gone: list[Observation], limits: Limits
) -> None:
    dead = [side.branch for side in gone]
    live = [branch for branch in seen.branches if branch not in dead]
    pins = (pin.version for branch in live for pin in seen.on(branch).pins.values())
    plan = plan_gc(seen.tables, live, dead, pins, seen.pin_names, limits)
    for reason in sorted(set(plan.held.values())):
        names = seen.names(key for key in plan.held if plan.held[key] == reason)
        session.warn(f"Left {listed(names)} alone: {reason}.")
    collector.clean_catalog(seen, gone, plan)
