"""How to undo a publish: move the refs back, or rebuild the earlier definitions if refreshes followed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from reble_engine.contract.definitions import Definition
from reble_engine.contract.errors import BlockedError, ConfigError
from reble_engine.contract.records import Input, Position, Publication, Purpose, Reason, Slice, Version
from reble_engine.contract.tables import TableState
from reble_engine.plan.branches import Tables
from reble_engine.plan.goals import Goal, rebuild_goal
from reble_engine.plan.history import dropped_history, keeps_rows, keeps_same_kind
from reble_engine.plan.moment import standing_moment
from reble_engine.plan.overlay import Definitions, graph, overlay
from reble_engine.plan.production import definition_if_unmodified, has_our_rows, other_tools_write
from reble_engine.project import descendants, order


@dataclass(frozen=True)
class RollbackPlan:
    publish: Publication
    """Any one table's entry, for what they all share."""
    undone: tuple[str, ...]
    moves: Mapping[str, Position]
    """Where each table's ref goes, children first."""
    rebuild: Goal | None
    restarted: tuple[str, ...] = ()
    """The tables that go back to keeping history, but whose earlier history has expired."""


def find_publish(
    tables: Tables, changeset: str, publish_id: str | None, since: float
) -> dict[str, Publication]:
    """Each table's entry for the named publish, or for the change-set's last one after `since`."""
    entries = [(key, it) for key, table in tables.items() for it in table.history]
    if publish_id is None:
        own = [it for _, it in entries if it.changeset == changeset and not it.undoes and it.at >= since]
        publish_id = max(own, key=lambda entry: entry.at).publish_id if own else None
        if publish_id is None:
            raise BlockedError(
                f"The change-set {changeset} has published nothing within the retention period. "
                "`reble log` lists the publishes; name one with --change-set or --publish."
            )
    found = {key: entry for key, entry in entries if entry.publish_id == publish_id}
    if not found:
        raise ConfigError(f"No table remembers the publish {publish_id}. `reble log` lists the publishes.")
    return found


def plan_rollback(
    tables: Tables,
    entries: Mapping[str, Publication],
    files: Collection[str],
    since: float,
    now: float,
    overwrite: Collection[str] = (),
) -> RollbackPlan:
    publish = next(iter(entries.values()))
    if publish.undoes:
        raise BlockedError("That publish is itself a rollback. Promote the change again instead.")
    remaining = {key: it for key, it in entries.items() if not is_undone(tables[key], it)}
    undone = tuple(sorted(entries.keys() - remaining.keys()))
    if not remaining:
        return RollbackPlan(publish, undone, {}, None)
    # A reader that this checkout has no file for would break all the same.
    project = overlay(
        tables, {*files, *entries, *(key for key, it in tables.items() if definition_if_unmodified(it))}, {}
    )
    _refuse_if_built_upon(tables, entries, remaining, project, since)
    refreshed = any(_followers(tables[key], entry) for key, entry in entries.items())
    # A model that was promoted first and only reads these tables is refreshed with them, never alone.
    readers = descendants(graph(project), entries) - entries.keys()
    readers = {key for key in readers if any(it.at > publish.at for it in _standing(tables[key]))}
    refreshed = refreshed or bool(readers) or _earlier_parent_has_moved(tables, entries)
    expired = any(
        it.before.snapshot_id not in {None, *tables[key].snapshots} for key, it in remaining.items()
    )
    if not refreshed and not expired:
        children_first = reversed(
            order({key: project[key].inputs if key in project else () for key in remaining})
        )
        return RollbackPlan(publish, undone, {key: remaining[key].before for key in children_first}, None)
    if publish.purpose is Purpose.REFRESH:
        cause = "another refresh has followed it" if refreshed else "the snapshots before it have expired"
        raise BlockedError(
            f"The refresh {publish.publish_id} cannot be undone: {cause}. Fix the source and refresh."
        )
    moves = {key: _emptied(tables[key], it) for key, it in remaining.items() if it.before.fingerprint is None}
    _refuse_to_lose_history(tables, {key: remaining[key] for key in moves if key not in overwrite})
    # Those readers have the undone SQL's rows, so they are rebuilt though this checkout may lack their files.
    goal = _rebuild(tables, remaining, {*files, *readers}, now)
    goal = replace(goal, refills=_slices_to_refill(tables, entries, readers))
    restarted = (key for key in sorted(remaining) if _starts_again(tables[key], goal.project.get(key)))
    return RollbackPlan(publish, undone, moves, goal, tuple(restarted))


def is_undone(table: TableState, entry: Publication) -> bool:
    return any(later.undoes == entry.publish_id for later in table.publications)


def unfinished_rollbacks(tables: Tables) -> dict[str, Publication]:
    """The tables that a rollback has yet to move, with their entry for the publish that it undoes."""
    begun = {entry.undoes for table in tables.values() for entry in table.history if entry.undoes}
    return {
        key: entry
        for key, table in tables.items()
        for entry in table.history
        if entry.publish_id in begun and not is_undone(table, entry) and not _obstacle(table, entry)
    }


def _standing(table: TableState) -> list[Publication]:
    return [entry for entry in table.history if not entry.undoes and not is_undone(table, entry)]


def _followers(table: TableState, entry: Publication) -> list[Publication]:
    """Later publishes that still show. A rollback that rebuilt shows as a refresh does."""
    later = [it for it in table.history if it.sequence > entry.sequence and it.undoes != entry.publish_id]
    moved_back = table.head.snapshot_id is not None and entry.after.snapshot_id in table.same_rows(
        table.head.snapshot_id
    )
    return [] if moved_back else later


def _earlier_parent_has_moved(tables: Tables, entries: Mapping[str, Publication]) -> bool:
    """Whether a promote replaced rows that were built from a model which has been published since.

    That model need not be upstream any more, so nothing else shows that those rows no longer follow from it.
    """
    if any(it and it.keeps_history for key in entries for it in _sides(tables[key], entries[key])):
        return False  # A rebuild would add to the undone history. The rows go back, and are stale.
    for key, entry in entries.items():
        earlier, _ = _sides(tables[key], entry)
        if earlier is None or entry.purpose is not Purpose.PROMOTE:
            continue
        record = tables[key].record(entry.before.snapshot_id)
        read = {it.version.table: it.version for it in (record.inputs if record else ())}
        for parent in (tables[it] for it in earlier.inputs if it in tables and it not in entries):
            is_same = parent.key in read and parent.unmoved(read[parent.key], parent.head)
            if not is_same and any(it.at > entry.at for it in parent.history):
                return True
    return False


def _sides(table: TableState, entry: Publication) -> tuple[Definition | None, Definition | None]:
    """The table's definitions before and after a publish."""
    stored = table.definitions
    return stored.get(entry.before.fingerprint or ""), stored.get(entry.after.fingerprint or "")


def _starts_again(table: TableState, earlier: Definition | None) -> bool:
    """Whether `earlier` kept a history that production no longer keeps, and whose snapshot is gone."""
    if earlier is None or not earlier.keeps_history:
        return False
    return not keeps_same_kind(table, earlier) and dropped_history(table, earlier) is None


def _obstacle(table: TableState, entry: Publication) -> str | None:
    for later in _standing(table):
        if later.sequence > entry.sequence and later.purpose is Purpose.PROMOTE:
            return _promoted_since(table, later)
    last = table.history[-1]
    same_rows = last.after.snapshot_id in table.same_rows(table.head.snapshot_id) or has_our_rows(table)
    if last.gives_back or not same_rows or last.after.schema_id != table.head.schema_id:
        return (
            f"{other_tools_write(table)} since, and a rollback would lose that. "
            "Revert the SQL, then run and promote it."
        )
    return None


def _promoted_since(table: TableState, later: Publication) -> str:
    return (
        f"The change-set {later.changeset} has promoted {table.name} since. Undo that first with "
        f"`reble rollback --publish {later.publish_id}`, or revert the SQL, then run and promote it."
    )


def _refuse_if_built_upon(
    tables: Tables,
    entries: Mapping[str, Publication],
    remaining: Mapping[str, Publication],
    project: Definitions,
    since: float,
) -> None:
    publish = next(iter(entries.values()))
    obstacles = [
        found for key, entry in sorted(remaining.items()) if (found := _obstacle(tables[key], entry))
    ]
    for key in sorted(descendants(graph(project), entries) - entries.keys()):
        later = [it for it in _standing(tables[key]) if it.purpose is Purpose.PROMOTE and it.at > publish.at]
        obstacles += [_promoted_since(tables[key], it) for it in later]
    # Within the retention no table forgets, so a missing entry is a table that never moved.
    if len(entries) < publish.table_count and publish.purpose is Purpose.PROMOTE and publish.at < since:
        obstacles.append(
            f"Only {len(entries)} of the {publish.table_count} tables of that promote remember it. "
            "Revert the SQL, then run and promote it."
        )
    if obstacles:
        raise BlockedError(*obstacles)


def _refuse_to_lose_history(tables: Tables, emptied: Mapping[str, Publication]) -> None:
    if names := [
        tables[key].name
        for key, it in emptied.items()
        if _followers(tables[key], it) and keeps_rows(tables[key])
    ]:
        raise BlockedError(
            *(
                f"That promote introduced {name}, and undoing it would lose the history that refreshes have "
                f"added since. To do that, roll back with `--overwrite {name}`."
                for name in sorted(names)
            )
        )


def _emptied(table: TableState, entry: Publication) -> Position:
    """A model that the publish introduced has no earlier definition to rebuild."""
    if entry.before.snapshot_id not in {None, *table.snapshots}:
        raise BlockedError(
            f"{table.name} had no model before that promote, and its earlier rows have expired. "
            "Revert the SQL, then run and promote it."
        )
    return entry.before


def _rebuild(
    tables: Tables, remaining: Mapping[str, Publication], files: Collection[str], now: float
) -> Goal:
    earlier = {}
    for key, entry in remaining.items():
        if fingerprint := entry.before.fingerprint:
            if fingerprint not in tables[key].definitions:
                raise BlockedError(
                    f"{tables[key].name} no longer keeps its earlier SQL. Revert it in the checkout."
                )
            earlier[key] = tables[key].definitions[fingerprint]
    # What was a source before the publish is one again, and its readers see the rows that it goes back to.
    sources = {
        key: Input(Version(key, tables[key].uuid, entry.before.snapshot_id, entry.before.schema_id))
        for key, entry in remaining.items()
        if key not in earlier
    }
    project = {key: it for key, it in overlay(tables, files, earlier).items() if key not in sources}
    # A rollback moves code. New source rows could fail a model that has nothing to do with it.
    roots = dict.fromkeys(earlier, Reason.REQUESTED)
    moment = standing_moment(project, roots, tables, {}, now)
    goal = rebuild_goal(project, roots, tables, replace(moment, pins={**moment.pins, **sources}))
    forced = {*earlier, *descendants(graph(project), earlier)}
    return replace(goal, forced=forced, resumes=False)


def _slices_to_refill(
    tables: Tables, entries: Mapping[str, Publication], readers: Collection[str]
) -> dict[str, tuple[Slice, ...]]:
    """For each table of a promote, and each of its `readers`, the slices that were filled since."""
    at, refills = next(iter(entries.values())).at, {}
    for key in (*entries, *readers):
        table, own = tables[key], entries.get(key)
        if own and is_undone(table, own):
            continue
        since = [it for it in _standing(table) if (it.sequence >= own.sequence if own else it.at > at)]
        records = [table.record(it.after.snapshot_id) for it in since]
        if all(it and it.replace_where for it in _sides(table, since[0])) and not all(records):
            raise BlockedError(
                f"The snapshots that say which slices of {table.name} were filled since that promote have "
                "expired. Revert the SQL, run those slices with --start and --end or --param, and promote."
            )
        refills[key] = tuple(replace(one, asked=False) for it in records if it for one in it.slices)
    return refills
