"""What stops a table from being dropped."""

from collections.abc import Collection, Iterator

from reble_engine.contract.names import listed
from reble_engine.contract.tables import MAIN, TableState
from reble_engine.plan.branches import Branch, Tables
from reble_engine.plan.overlay import Definitions, reads
from reble_engine.plan.pins import PinNames
from reble_engine.plan.production import foreign_change, has_our_rows, other_tools_write

_BUILT_FROM = "reble_built_from__"


def obstacles(
    table: TableState, tables: Tables, files: Definitions, branches: Collection[Branch], names: PinNames
) -> Iterator[str]:
    """Each reason to keep `table`, with what to do about it. `files` are the checkout's models."""
    if table.key in files:
        yield f"{files[table.key].path} still makes {table.name}. Delete the file first."
        return
    if not table.definitions:
        yield f"No model of this project made {table.name}, so it is not this project's to drop."
        return
    if not has_our_rows(table) or foreign_change(table):
        yield f"{other_tools_write(table)}, so it is not this project's to drop."
    yield from _readers(table, tables, files)
    users = [it for it in branches if _uses(it, table)]
    for branch in users:
        yield (
            f"The change-set {branch.changeset} builds or reads {table.name}. Promote it, or "
            f"`reble branch discard {branch.name}`."
        )
    ours = {MAIN, names.built_from(MAIN), *names.on(table).values(), *(it.name for it in branches)}
    if others := sorted(table.refs.keys() - ours):
        whose = "Another project reads" if any(_BUILT_FROM in it for it in others) else "Someone may need"
        yield f"{whose} {table.name}: it has the refs {listed(others)}. Remove those first."


def _readers(table: TableState, tables: Tables, files: Definitions) -> Iterator[str]:
    in_files = sorted(it.name for it in files.values() if table.key in reads(it))
    if in_files:
        yield f"{table.name} is read by {listed(in_files)}. Change that, and promote the change first."
    promoted = {
        definition.name: key in files
        for key, other in tables.items()
        for it in other.promotions.values()
        if key != table.key and (definition := other.definitions.get(it.fingerprint or ""))
        # A model with no file can never lose a check, so two that share one would keep each other.
        if table.key in (reads(definition) if key in files else definition.inputs)
    }
    if edited := sorted(name for name, has_file in promoted.items() if has_file and name not in in_files):
        yield f"In production, {table.name} is still read by {listed(edited)}. Run and promote first."
    if gone := sorted(name for name, has_file in promoted.items() if not has_file):
        yield f"{table.name} is read by {listed(gone)}, with no file here. Drop those first."


def _uses(branch: Branch, table: TableState) -> bool:
    read = (it.version.table for built in branch.pending.values() for it in built.record.inputs)
    return (
        table.key in branch.pending or table.key in read or (branch.unfinished and table.key in branch.built)
    )
