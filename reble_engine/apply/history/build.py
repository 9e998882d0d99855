"""Stages the next snapshot of a table that keeps history."""

from dataclasses import replace

from reble_engine.apply.engines import Engines
from reble_engine.apply.history.desk import Desk
from reble_engine.apply.history.slices import fill_slices
from reble_engine.apply.history.versions import add_versions
from reble_engine.contract.changes import Verdict
from reble_engine.contract.data import VALIDITY
from reble_engine.contract.errors import ModelError, RebleError
from reble_engine.contract.results import Strategy
from reble_engine.lake.read.damage import find_damage
from reble_engine.lake.write.staging import Staging
from reble_engine.plan.history import Keeping, damage_advice
from reble_engine.plan.outcomes import ToBuild


def stage_history(
    engines: Engines, staging: Staging, step: ToBuild, keeping: Keeping, now: float
) -> tuple[Verdict, Keeping]:
    """Returns how the table was built, and what its record says. Where its files are damaged, nothing is."""
    try:
        if step.definition.keeps_versions:
            add_versions(desk := Desk(engines, staging, step, VALIDITY), now)
        else:
            desk = Desk(engines, staging, step)
            keeping = replace(keeping, slices=fill_slices(desk, keeping))
    except RebleError as error:
        old = keeping.start.snapshot_id if keeping.start else None
        if old and not error.retryable and (fault := find_damage(staging.lake.handle(step.key), old)):
            raise ModelError(
                f"Cannot add to {staging.name}: {fault}. {damage_advice(staging.name)}"
            ) from error
        raise
    if (
        staging.kept
        and not staging.files
        and len(staging.kept.files) == len(desk.old.files if desk.old else ())
    ):
        return Verdict(Strategy.REUSED, "no row of its history changed"), keeping
    return keeping.verdict(step.definition, has_rows=staging.kept is not None), keeping
