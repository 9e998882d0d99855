"""Which of the checkout's models are edits, and which are only behind production."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

from reble_engine.contract.definitions import Definition
from reble_engine.contract.names import bare
from reble_engine.contract.records import Publication, Reason
from reble_engine.contract.tables import TableState
from reble_engine.plan.branches import Branch, Tables
from reble_engine.plan.overlay import Definitions
from reble_engine.sql import fingerprint

HasPromoted = Callable[[str], bool | None]
"""Whether a model's files have taken in the change that production runs. None if git cannot tell."""


@dataclass(frozen=True)
class Edits:
    definitions: Definitions = field(default_factory=dict)
    lacking: tuple[str, ...] = ()
    """Those of the edits that were made to an older copy of the file, and would undo a later change."""
    behind: tuple[str, ...] = ()
    """Models that the checkout has as production had them earlier, since it lacks the later change."""
    unclear: Mapping[str, str] = field(default_factory=dict)
    """Those that may be behind and may be a revert, each with a message that names the ways on."""
    as_written: bool = False


def find_edits(
    checkout: Definitions,
    tables: Tables,
    branch: Branch,
    has_promoted: HasPromoted,
    named: Collection[str] = (),
    *,
    as_written: bool = False,
) -> Edits:
    """A step back to an earlier definition is an edit if it is `named`, or git shows that it is meant."""
    edits, lacking, behind, unclear = {}, list[str](), [], {}
    for key, definition in checkout.items():
        table = tables.get(key)
        if table and definition.fingerprint == table.promoted.fingerprint:
            continue
        if table and not as_written and not _is_accepted(branch, table, definition):
            if not goes_back(definition, table):
                lacking += [key] if table.promoted.fingerprint and has_promoted(key) is False else []
            elif key not in named and not (verdict := has_promoted(key)):
                if verdict is None:
                    unclear[key] = _ways_on(definition, table)
                else:
                    behind.append(key)
                continue
        edits[key] = definition
    return Edits(edits, tuple(lacking), tuple(behind), unclear, as_written)


def _is_accepted(branch: Branch, table: TableState, definition: Definition) -> bool:
    """Whether an earlier run has already built this as an edit of what production runs now."""
    record = branch.pending[table.key].record if table.key in branch.pending else None
    edit = (Reason.EDITED, definition.fingerprint, table.promoted.fingerprint, False)
    return bool(
        record and (record.reason, record.fingerprint, record.started_from, record.lacks_promoted) == edit
    )


def left_alone(definition: Definition, table: TableState) -> str:
    """The warning for a model that is `behind`."""
    path, command = definition.path, f"`reble run --models {definition.name}`"
    if was_rolled_back(definition, table):
        return (
            f"{path} has what a rollback or a revert took out of production, so it is not taken for an edit. "
            f"Revert or mend the file, or ship it again with {command}."
        )
    return (
        f"{path} has the SQL, checks or params that production ran earlier, so it is not taken for an edit. "
        f"Update the checkout, or go back with {command}."
    )


def _ways_on(definition: Definition, table: TableState) -> str:
    if was_rolled_back(definition, table):
        return (
            f"{definition.path} has what a rollback or a revert took out of production, and no git history "
            "says whether it is meant to return. To ship it again, `reble run --as-written`. "
            "Otherwise revert the file."
        )
    return (
        f"{definition.path} has the SQL, checks or params that production ran earlier, and no git history "
        "says whether that is a revert. To go back to it, `reble run --as-written`. "
        "Otherwise update the checkout."
    )


def undoing_rollback(table: TableState) -> Publication | None:
    """The rollback that last changed the model's code, if a rollback did."""
    changes = [entry for entry in table.history if entry.before.fingerprint != entry.after.fingerprint]
    return changes[-1] if changes and changes[-1].undoes else None


def was_rolled_back(definition: Definition, table: TableState) -> bool:
    """Whether the last change was a rollback, and production has gone back from this, then or earlier.

    More checks do not make it something else.
    """
    if not (rollback := undoing_rollback(table)):
        return False
    promoted, stored = table.promoted_definition, table.definitions

    def is_same(undone: Definition) -> bool:
        # Restoring a check that the undone change had removed makes it another definition.
        mine, removed = set(definition.checks), set(promoted.checks if promoted else ()) - set(undone.checks)
        return mine >= set(undone.checks) and mine.isdisjoint(removed) and _same_query(definition, undone)

    fingerprints = {rollback.before.fingerprint or "", *table.promoted.reverted}
    return definition.fingerprint in fingerprints or any(
        is_same(stored[it]) for it in fingerprints & stored.keys()
    )


def _same_query(one: Definition, other: Definition) -> bool:
    """Whether they differ at most in their checks."""
    return fingerprint(replace(one, checks=())) == fingerprint(replace(other, checks=()))


def un_run_edits(edits: Edits, tables: Tables, branch: Branch) -> dict[str, str]:
    """The name of each model that the branch does not reflect: edited since its run, or edited no longer."""
    wanted = {key: it.fingerprint for key, it in edits.definitions.items()}
    built = {
        key: it.record.fingerprint
        for key, it in branch.pending.items()
        if it.record.fingerprint != tables[key].promoted.fingerprint
        and (it.record.reason is Reason.EDITED or key in wanted)
    }
    return {
        key: edits.definitions[key].name if key in wanted else bare(tables[key].name)
        for key in sorted({*wanted, *built})
        if wanted.get(key) != built.get(key)
    }


def same_file(one: Definition, other: Definition) -> bool:
    """Whether they differ at most in what other files add: parts, check files, params and settings."""
    has_parts = bool(one.parts or other.parts)

    def own_part(definition: Definition) -> str:
        checks = tuple(replace(check, parts=()) for check in definition.own_checks)
        own = replace(definition, checks=checks, parts=(), params={}, settings={})
        return fingerprint(replace(own, inputs=(), names={}) if has_parts else own)

    return own_part(one) == own_part(other)


def goes_back(definition: Definition, table: TableState) -> bool:
    """Whether production ran this earlier. Old SQL with a new check file counts too."""
    earlier, promoted = table.promoted.earlier, table.promoted_definition
    if definition.fingerprint in earlier or was_rolled_back(definition, table):
        return True
    if not earlier or promoted is None or same_file(definition, promoted):
        return False
    return any(same_file(definition, table.definitions[it]) for it in earlier if it in table.definitions)
