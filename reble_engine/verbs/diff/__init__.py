"""The rows that a promote would change, or a refresh that was built with `--no-publish`."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from reble_engine.apply.observe import Observation
from reble_engine.contract.data import DiffOptions
from reble_engine.contract.definitions import Check
from reble_engine.contract.errors import ConfigError, EmptyError, MissingKeyError, RebleError
from reble_engine.contract.names import find_key, listed, split_names
from reble_engine.contract.records import Purpose
from reble_engine.contract.requests import DiffRequest
from reble_engine.contract.results import CheckResult, DiffData, LeftBehind
from reble_engine.plan.edits import un_run_edits
from reble_engine.plan.moment import newer_inputs
from reble_engine.plan.overlay import left_behind
from reble_engine.plan.promotion import PromotionPlan, plan_promotion
from reble_engine.session.session import Session
from reble_engine.session.workbench import Workbench
from reble_engine.verbs.diff.past import past_diff
from reble_engine.verbs.diff.reach import edits_reach


def diff(session: Session, request: DiffRequest) -> DiffData:
    session.read_only = True
    _check(request)
    if request.publish is None:
        data = _branch_diff(session, request)
    else:
        data = past_diff(session, request, lambda name: _options(session, request, name))
    shown = _full_samples(session, request)
    counts = (count or 0 for it in data.tables for count in (it.added, it.removed, it.changed))
    if request.full and data.diff_dir and any(count > shown for count in counts):
        session.warn(f"This shows {shown:,} rows of each kind. All of them are in {data.diff_dir}.")
    return data


def _branch_diff(session: Session, request: DiffRequest) -> DiffData:
    bench, config = Workbench(session), session.config
    seen, files = _observe(bench, request), bench.checkout()
    branch, is_refresh = seen.branch, seen.branch.purpose is Purpose.REFRESH
    plan = plan_promotion(
        seen.tables, branch, seen.branches, files, source_drift=config.branching.source_drift
    )
    keys = _chosen(session, seen, plan.tables, request.tables)
    checks = {} if request.schema_only else _check_rows(bench, seen, plan, keys)
    options = _options(session, request, branch.name if keys else None)
    tables = tuple(bench.comparer.compare(seen, key, options, request.against, checks) for key in keys)
    orphans = left_behind(seen.tables, files, plan.project)
    session.warn(*map(_left_behind, orphans), *plan.refusals)
    return DiffData(
        tables=tables,
        diff_dir=str(options.dump) if options.dump else None,
        review_id=None if is_refresh else branch.review_id,
        code_id=None if is_refresh else branch.code_id,
        refresh=is_refresh,
        against=request.against,
        schema_only=request.schema_only,
        tolerance=request.tolerance,
        authoritative=plan.ready
        and not any(it.blocks for it in (*checks.values(), *(c for t in tables for c in t.checks))),
        drifted=plan.drift,
        lineage={seen.names([key])[0]: seen.names(it.inputs) for key, it in sorted(plan.project.items())},
        not_compared=seen.names(key for key in plan.tables if key not in keys),
        new_rows_from=seen.names(sorted(newer_inputs(seen.tables, branch))),
        left_behind=tuple(orphans),
        reach={} if is_refresh or request.schema_only else edits_reach(bench, seen, plan.tables, keys),
    )


def _options(session: Session, request: DiffRequest, folder: str | None) -> DiffOptions:
    dump = _dump_folder(session, folder) if folder and not request.schema_only else None
    # Where no file can be written, the result is the only place for the rows.
    full_samples = _full_samples(session, request) if dump else None
    return DiffOptions(
        samples=full_samples if request.full else request.rows,
        tolerance=request.tolerance,
        schema_only=request.schema_only,
        dump=dump,
        dump_rows=None if request.full else session.config.diff.max_rows_dumped,
    )


def _full_samples(session: Session, request: DiffRequest) -> int:
    """How many rows of each kind `--full` shows. The rest go only to the files."""
    return max(request.rows, session.config.diff.max_rows_dumped)


def _observe(bench: Workbench, request: DiffRequest) -> Observation:
    """The change-set's branch; or its refresh's, if `--branch` names that or nothing else is built."""
    files, target = bench.checkout(), bench.target(request.change_set, request.branch)
    seen = bench.observe_all(needed=files)
    wanted = (target.changeset, Purpose.REFRESH, target.blank.base_ref)
    refreshes = [
        it for it in seen.branches if it.pending and (it.changeset, it.purpose, it.base_ref) == wanted
    ]
    named = [it for it in refreshes if target.explicit and it.name == target.blank.name]
    if not named:
        seen = bench.choose(seen, target)
        edits = bench.edits(seen)
        bench.session.warn(*edits.unclear.values())
        if seen.branch.pending:
            if un_run := un_run_edits(edits, seen.tables, seen.branch):
                bench.session.warn(
                    f"Edited since the last run, and not in this diff: {listed(un_run.values())}."
                )
            return seen
        if un_run := un_run_edits(edits, seen.tables, refreshes[0] if refreshes else seen.branch):
            raise EmptyError(
                f"Nothing is built to compare. `reble run` builds the edits to {listed(un_run.values())}."
            )
    if not refreshes:
        return seen
    seen = seen.on((named or refreshes)[0])
    bench.session.names = replace(bench.session.names, data=seen.branch.name)
    return seen


def _check_rows(
    bench: Workbench, seen: Observation, plan: PromotionPlan, keys: Sequence[str]
) -> dict[Check, CheckResult]:
    missing = [key for key in keys if not bench.comparer.key(seen, key)]
    if missing and bench.session.config.diff.on_missing_key == "error":
        raise MissingKeyError(
            f"No diff key for {listed(seen.names(missing))}, and `diff.on_missing_key` is `error`. "
            "Add a `-- key:` header, or an entry under `diff.keys`."
        )
    results = {}
    for check, answer in bench.pipeline.checks.run(seen, plan.tables, plan.unbuilt).items():
        if isinstance(answer, RebleError):
            raise answer
        results[check] = answer
    return results


def _left_behind(orphan: LeftBehind) -> str:
    start = f"{orphan.table} has no model file here, and stays in production"
    if not orphan.readers:
        return f"{start}. Nothing reads it, so refreshes from this checkout leave it as it is."
    return f"{start}. It is read by {listed(orphan.readers)}, so refreshes still run its old SQL."


def _chosen(session: Session, seen: Observation, built: Sequence[str], names: Sequence[str]) -> list[str]:
    wanted = set()
    for name in split_names(names):
        key = find_key(name, built) or session.project.find(name).key
        if key not in built:
            session.warn(f"{name} is not on the branch {seen.branch.name}, so a promote leaves it as it is.")
        wanted.add(key)
    return [key for key in built if key in wanted or not wanted]


def _check(request: DiffRequest) -> None:
    if request.against not in ("base", "main"):
        raise ConfigError(f"--against is `base` or `main`, not `{request.against}`.")
    if request.publish is not None and request.against != "base":
        raise ConfigError(
            "--against does not go with --publish, which compares with what that publish found."
        )
    if request.publish is not None and (request.change_set or request.branch):
        raise ConfigError("--publish names a past publish, so it does not go with --change-set or --branch.")
    if request.rows < 0:
        raise ConfigError(f"--rows is 0 or more, not {request.rows}.")
    if not 0 <= request.tolerance < math.inf:
        raise ConfigError(f"--tolerance is a number of 0 or more, such as 1e-9, not {request.tolerance}.")


def _dump_folder(session: Session, branch: str) -> Path | None:
    """Emptied, so that it never shows an earlier diff's rows. None where the project is read-only."""
    folder = session.config.state_dir / "diffs" / branch
    try:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder
