"""The columns that a review marks as reachable by its edits, for a branch or a past promote."""

from collections.abc import Sequence

from reble_engine.apply.observe import Observation
from reble_engine.contract.lineage import Reach
from reble_engine.session.workbench import Workbench


def edits_reach(
    bench: Workbench, seen: Observation, built: Sequence[str], keys: Sequence[str]
) -> dict[str, Reach]:
    """For `keys`, which are among the tables `built`. A fault here does not fail the diff."""
    if not keys:
        return {}
    from reble_engine.apply.lineage.reach import reach_of_edits  # These import DuckDB.
    from reble_engine.apply.lineage.tracer import Tracer

    tracer = Tracer(bench.session.lake, bench.engines, seen.tables)
    try:
        found = reach_of_edits(tracer, {key: seen.branch.built[key] for key in built}, keys)
    except Exception as error:  # noqa: BLE001
        bench.session.cancellation.check()
        bench.session.warn(f"Cannot tell which columns the edits reach: {error}")
        return {}
    return {seen.tables[key].name: reach for key, reach in found.items()}
