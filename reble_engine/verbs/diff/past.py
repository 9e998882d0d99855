"""`diff --publish`: the rows that a past promote, refresh or rollback changed."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from urllib.parse import quote

from reble_engine.apply.observe import Observation, based_on
from reble_engine.contract.data import DiffOptions
from reble_engine.contract.definitions import HISTORY
from reble_engine.contract.errors import ConfigError
from reble_engine.contract.names import find_key, listed, split_names
from reble_engine.contract.records import Publication, Purpose
from reble_engine.contract.requests import DiffRequest
from reble_engine.contract.results import CheckResult, DiffData, PastPublish, TableDiff
from reble_engine.contract.tables import TableState
from reble_engine.plan.as_of import AsOf, ExpiredError, kept, version_as_of
from reble_engine.plan.branches import Branch
from reble_engine.plan.build import parents_first
from reble_engine.plan.causes import Move
from reble_engine.plan.past_publish import before_and_after, branch_head, rewound, source_moves
from reble_engine.plan.renames import former_table
from reble_engine.session.past import find_entries, observe_past
from reble_engine.session.session import Session
from reble_engine.session.workbench import Workbench
from reble_engine.verbs.diff.reach import edits_reach


def past_diff(session: Session, request: DiffRequest, options_for: Callable[[str], DiffOptions]) -> DiffData:
    """`options_for` takes the name of the folder for the differing rows."""
    bench = Workbench(session)
    now = observe_past(bench)
    entries = find_entries(session, now, request.publish or "")
    publish = min(entries.values(), key=lambda it: it.at)
    now = replace(now, tables=based_on(now.tables, publish.base_ref))
    sources = source_moves(now.tables, entries)
    session.names = replace(session.names, changeset=publish.changeset, data=publish.branch)
    named = [_key(name, now, [*entries, *sources]) for name in split_names(request.tables)]
    seen = _as_it_was(session, now, {key: it for key, it in entries.items() if key in named or not named})
    if len(entries) < publish.table_count:
        session.warn(
            f"Only {len(entries)} of this publish's {publish.table_count} tables remember it, and the others "
            "are not shown. They are past the retention, or were dropped, or the publish stopped halfway."
        )
    options = options_for(f"publish-{quote(publish.publish_id, safe='')}")
    comparer, keys = replace(bench.comparer, checkout={}), parents_first(seen.branch, seen.branch.built)
    tables = [_source_diff(bench, now, key, sources[key], options) for key in sources if key in named]
    tables += [_as_published(comparer.compare(seen, key, options, "main"), entries[key]) for key in keys]
    is_whole_promote = publish.purpose is Purpose.PROMOTE and len(keys) == publish.table_count
    marks = is_whole_promote and not request.schema_only
    return DiffData(
        tables=tuple(tables),
        diff_dir=str(options.dump) if options.dump else None,
        schema_only=request.schema_only,
        tolerance=request.tolerance,
        refresh=publish.purpose is Purpose.REFRESH,
        reach=edits_reach(bench, replace(now, branch=seen.branch), keys, keys) if marks else {},
        lineage=_lineage(now, entries),
        not_compared=now.names(key for key in sorted(entries) if key not in keys),
        new_rows_from=now.names(sorted(sources)),
        publish=_described(publish),
    )


def _described(it: Publication) -> PastPublish:
    return PastPublish(it.publish_id, it.purpose.value, it.at, it.by, it.approved_by, it.undoes, it.base_ref)


def _key(name: str, seen: Observation, keys: Sequence[str]) -> str:
    if key := find_key(name, keys):
        return key
    raise ConfigError(
        f"That publish neither moved {name} nor read new rows of it. It has: {listed(seen.names(keys))}."
    )


def _as_it_was(session: Session, now: Observation, entries: Mapping[str, Publication]) -> Observation:
    """The tables just before the publish, with what it published as their branch."""
    moves = {key: move for key, it in entries.items() if (move := before_and_after(now.tables[key], it))}
    if gone := now.names(sorted(entries.keys() - moves.keys())):
        days = session.config.gc.retention_days
        rest = f" Name the tables that can still be compared: {listed(now.names(moves))}." if moves else ""
        raise ExpiredError(
            f"That publish is past the retention (`gc.retention_days` is {days:g}): "
            f"the snapshots of {listed(gone)} have expired.{rest}"
        )
    tables, built = {}, {}
    for key, (before, after) in moves.items():
        table, entry = _with_key(session, now.tables[key], entries[key], moves[key]), entries[key]
        tables[key], built[key] = rewound(table, entry, before), branch_head(table, entry, before, after)
        tables = _renamed_from(session, now, table, entry) | tables
    first = next(iter(entries.values()), None)
    branch = (
        Branch(first.branch, first.changeset, first.purpose, first.base_ref, built) if first else now.branch
    )
    return replace(now, tables=tables, branch=branch)


def _renamed_from(
    session: Session, now: Observation, table: TableState, entry: Publication
) -> dict[str, TableState]:
    """The table that a renamed model's first version is compared with, as it was then."""
    definition = table.definitions.get(entry.after.fingerprint or "")
    if entry.before.fingerprint or definition is None or definition.renamed_from is None:
        return {}
    former = former_table(
        definition, table.key, {key: it for key, it in now.tables.items() if key != table.key}
    )
    earlier = [it for it in former.history if it.at < entry.at] if former else []
    if former and earlier:
        with suppress(ConfigError):
            logs = {former.key: session.lake.snapshot_log(former.key)}
            version = version_as_of(now.tables, former.key, AsOf(entry.at, {}), logs)
            following = replace(earlier[-1], before=earlier[-1].after, sequence=earlier[-1].sequence + 1)
            return {former.key: rewound(former, following, version)}
    session.warn(
        f"{table.name} is shown as a new table. It was renamed from {definition.renamed_from.old}, "
        "which was dropped or is past the retention."
    )
    return {}


def _with_key(session: Session, table: TableState, entry: Publication, move: Move) -> TableState:
    """A definition stored without a diff key takes the checkout's, if both sides have its columns."""
    stored, model = (
        table.definitions.get(entry.after.fingerprint or ""),
        session.project.models.get(table.key),
    )
    if stored is None or stored.key or model is None:
        return table
    for version in move:
        columns = {it.name.lower() for it in session.lake.columns(table.key, version.schema_id)}
        if not columns.issuperset(map(str.lower, model.definition.key)):
            return table
    keyed = replace(stored, key=model.definition.key)
    return replace(table, definitions={**table.definitions, stored.fingerprint: keyed})


def _as_published(diff: TableDiff, entry: Publication) -> TableDiff:
    checks = tuple(replace(it, accepted=not it.passed and it.check in entry.accepted) for it in diff.checks)
    # Checks across models are not run again, but the publish recorded those that it was let past.
    others = (it for it in entry.accepted if all(it != shown.check for shown in checks))
    checks += tuple(CheckResult(it, passed=False, accepted=True) for it in others)
    lost_history = diff.overwrites == HISTORY and not entry.undoes
    overwrites = diff.overwrites if entry.overwrote or lost_history else None
    return replace(diff, checks=checks, overwrites=overwrites, reverts=diff.reverts and not entry.undoes)


def _source_diff(
    bench: Workbench, now: Observation, key: str, moves: Sequence[Move], options: DiffOptions
) -> TableDiff:
    """From the earliest snapshot that the publish's tables had read, to the latest that they then read."""
    if key in now.unreadable:
        raise now.unreadable[key]
    table = now.tables.get(key)
    if table is None or any(it.uuid != table.uuid for move in moves for it in move):
        raise ExpiredError(f"The rows to compare are gone: {now.names([key])[0]} was dropped or replaced.")
    sides = [[kept(table, it) for it in side] for side in zip(*moves, strict=True)]
    if not all(map(all, sides)):
        raise ExpiredError(
            f"The rows that this publish read from {table.name} are past that source's retention: "
            "a snapshot has expired."
        )
    order = {key: (it.sequence, it.timestamp_ms) for key, it in table.snapshots.items()}
    before, after = (
        pick(filter(None, side), key=lambda it: order.get(it.snapshot_id or 0, (-1, 0)))
        for pick, side in zip((min, max), sides, strict=True)
    )
    return bench.comparer.compare_source(table, before, after, options)


def _lineage(seen: Observation, entries: Mapping[str, Publication]) -> dict[str, tuple[str, ...]]:
    """Of the publish's own tables, as it left them."""
    left = {key: seen.tables[key].definitions.get(it.after.fingerprint or "") for key, it in entries.items()}
    return {seen.tables[key].name: seen.names(it.inputs if it else ()) for key, it in sorted(left.items())}
