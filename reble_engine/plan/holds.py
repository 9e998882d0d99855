"""The tables that a publish must leave alone, each with the reason."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from reble_engine.contract.tables import TableState
from reble_engine.plan.branches import Branch, Tables
from reble_engine.plan.outcomes import HeldBack, ModelOutcome, Outcomes, built_in, causes, is_for_branch
from reble_engine.plan.overlay import Definitions
from reble_engine.plan.production import foreign_change, is_writer_known
from reble_engine.plan.rollback import unfinished_rollbacks


def half_published(tables: Tables, branches: Iterable[Branch]) -> dict[str, str]:
    """The tables of a promote or a rollback that stopped midway, on a catalog with no transactions."""
    held: dict[str, str] = {}
    for branch in branches:
        if branch.unfinished:
            reason = (
                f"a promote of the change-set {branch.changeset} is unfinished. "
                f"`reble promote --branch {branch.name}` finishes it"
            )
            held |= dict.fromkeys(branch.built, reason)
    for publish_id in {entry.publish_id for entry in unfinished_rollbacks(tables).values()}:
        reason = f"a rollback is unfinished. `reble rollback --publish {publish_id}` finishes it"
        held |= {
            key: reason for key, it in tables.items() if any(e.publish_id == publish_id for e in it.history)
        }
    return held


def overwrite_holds(
    tables: Tables, schemas: Mapping[str, int | None], allowed: Collection[str]
) -> dict[str, str]:
    """The tables where a publish would replace another tool's rows or columns, and is not `allowed` to.

    `schemas` has the schema that each would be published in, or None where that is not yet known.
    """
    return {
        key: f"publishing would replace {what} that another tool {_wrote(tables[key], what)}. "
        f"To do that, promote or refresh with `--overwrite {tables[key].name}`"
        for key, schema_id in schemas.items()
        if key in tables and key not in allowed and (what := foreign_change(tables[key], schema_id))
    }


def _wrote(table: TableState, what: str) -> str:
    is_known = what != "rows" or is_writer_known(table)
    return "wrote" if is_known else "may have written before it compacted the table and expired its history"


def hold_back(outcomes: Outcomes, held: Mapping[str, HeldBack], definitions: Definitions) -> Outcomes:
    """`outcomes` with the models `held` kept out of production, and with them all that read them."""
    after: dict[str, ModelOutcome] = {}
    for key, outcome in outcomes.items():
        parents = [it for it in definitions[key].inputs if it in after]
        by = sorted({cause for it in parents for cause in causes(definitions[it].name, after[it])})
        hold = held.get(key) or (HeldBack(tuple(by)) if by and is_for_branch(outcome) else None)
        after[key] = replace(hold, built=built_in(outcome)) if hold else outcome
    return after
