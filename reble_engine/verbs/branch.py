"""Create, list, show and discard change-sets' data branches."""

from dataclasses import replace

from reble_engine.apply.leases import changeset_claim
from reble_engine.apply.observe import Observation
from reble_engine.contract.errors import ConfigError
from reble_engine.contract.names import listed
from reble_engine.contract.records import Purpose
from reble_engine.contract.requests import (
    BranchCreateRequest,
    BranchDiscardRequest,
    BranchListRequest,
    BranchShowRequest,
)
from reble_engine.contract.results import BranchInfo, BranchListData
from reble_engine.contract.tables import MAIN
from reble_engine.plan.branches import DAY, choose_branch
from reble_engine.plan.build import parents_first
from reble_engine.session.session import Session
from reble_engine.session.workbench import Workbench


def branch_create(session: Session, request: BranchCreateRequest) -> BranchInfo:
    """A branch copies nothing, so until its first run it is only a row in the state store."""
    bench = Workbench(session)
    target = bench.target(request.name, None)
    with session.hold([changeset_claim(target.changeset)]):
        seen = bench.observe(target)
        base_ref = request.from_ref or seen.branch.base_ref
        if seen.branch not in seen.branches:
            _check_base(session, seen, base_ref)
            seen = bench.pins.register(seen.on(replace(seen.branch, base_ref=base_ref)))
        elif base_ref != seen.branch.base_ref:
            raise ConfigError(f"{request.name} exists, based on {seen.branch.base_ref}. Discard it first.")
        return _info(seen)


def branch_list(session: Session, request: BranchListRequest) -> BranchListData:
    session.read_only = True
    seen = Workbench(session).observe_all()
    return BranchListData(tuple(_info(seen.on(branch)) for branch in seen.branches))


def branch_show(session: Session, request: BranchShowRequest) -> BranchInfo:
    session.read_only = True
    return _info(_named(Workbench(session), request.name))


def branch_discard(session: Session, request: BranchDiscardRequest) -> BranchInfo:
    session.read_only = request.dry_run
    bench = Workbench(session)
    if request.name:
        found = _named(bench, request.name).branch
    else:
        target, known = bench.target(request.change_set, request.branch), bench.observe_all().branches
        if (found := choose_branch(target.blank, known, {}, explicit=target.explicit)) not in known:
            # A clean-up task runs after a promote too, and again on a retry.
            session.warn(f"The change-set {found.changeset} has no branch to discard.")
            return BranchInfo(found.changeset, found.name, found.base_ref, dry_run=request.dry_run)
    with session.hold([changeset_claim(found.changeset)]):
        seen = _named(bench, found.name, found.changeset)
        if seen.branch.unfinished:
            session.warn(
                f"The promote of {found.changeset} was unfinished: {listed(seen.names(seen.branch.pending))} "
                "did not move. The next refresh rebuilds them from their promoted SQL, and "
                "`reble rollback` undoes the part that did."
            )
        if not request.dry_run:
            bench.pins.remove(seen, seen.branch.built)
    return replace(_info(seen), dry_run=request.dry_run)


def _named(bench: Workbench, name: str, changeset: str | None = None) -> Observation:
    """The branch of the change-set `name`, or else the data branch of that name."""
    seen = bench.observe_all()
    known = [branch for branch in seen.branches if changeset in (None, branch.changeset)]
    own = [it for it in known if not changeset and (it.changeset, it.purpose) == (name, Purpose.PROMOTE)]
    found = own or [branch for branch in known if branch.name == name]
    if not found:
        names = listed({branch.name for branch in known}) or "none"
        raise ConfigError(f"There is no branch {name}. The project's branches: {names}.")
    bench.session.names = replace(bench.session.names, data=found[0].name, changeset=found[0].changeset)
    return seen.on(found[0])


def _check_base(session: Session, seen: Observation, ref: str) -> None:
    if any(branch.name == ref for branch in (seen.branch, *seen.branches)):
        raise ConfigError(f"{ref} is a data branch, and branches do not stack. Promote it, or edit on in it.")
    if seen.branch.base_ref not in (MAIN, ref):
        raise ConfigError(
            f"`warehouse.default_base` is {seen.branch.base_ref}, so no branch may start from {ref}."
        )
    found = [table.refs[ref] for table in seen.tables.values() if ref in table.refs]
    if any(it.is_tag for it in found):
        raise ConfigError(f"{ref} is a tag. A promote moves the base ref, so it must be a branch.")
    if not found and ref not in (MAIN, session.config.warehouse.default_base):
        raise ConfigError(f"No table of the project has a ref called {ref}.")


def _info(seen: Observation) -> BranchInfo:
    branch, tables = seen.branch, seen.tables
    created, _ = seen.lifetime or (seen.at, seen.at)
    return BranchInfo(
        changeset=branch.changeset,
        data_branch=branch.name,
        base_ref=branch.base_ref,
        scope=seen.models(parents_first(branch, branch.built)),
        age_days=round(max(seen.at - created, 0) / DAY, 2),
        snapshots={tables[key].name: it.version.snapshot_id or 0 for key, it in sorted(branch.built.items())},
        pins={tables[key].name: pin.version.snapshot_id for key, pin in sorted(seen.pins.items())},
    )
