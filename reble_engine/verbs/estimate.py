"""How much a run would read, from snapshot summaries alone."""

from reble_engine.contract.records import Version
from reble_engine.contract.requests import EstimateRequest, RunRequest
from reble_engine.contract.results import EstimateData, TableEstimate
from reble_engine.session.session import Session
from reble_engine.verbs.run import Run


def estimate(session: Session, request: EstimateRequest) -> EstimateData:
    """Inputs count whole, with no column or file pruned, and a model counts at its present size."""
    session.read_only = True
    asked = RunRequest(
        change_set=request.change_set,
        branch=request.branch,
        models=request.models,
        select=request.select,
        exclude=request.exclude,
        depth=request.depth,
        refresh=request.refresh,
    )
    seen, plan, _ = Run(session, asked).plan()
    plan.raise_failures()
    steps = plan.to_build

    def size(name: str, role: str, version: Version | None) -> TableEstimate:
        snapshot = seen.tables[version.table].snapshots.get(version.snapshot_id or 0) if version else None
        return TableEstimate(
            name, role, (snapshot and snapshot.rows) or 0, (snapshot and snapshot.size_bytes) or 0
        )

    inputs = {version.table: version for step in steps for version in step.versions}
    sizes = {key: size(seen.tables[key].name, "input", version) for key, version in sorted(inputs.items())}
    for step in steps:
        built = seen.branch.pending.get(step.key)
        name = plan.table_name(step.key, session.config.namespace)
        sizes[step.key] = size(name, "scope", built.version if built else step.base)
    read = [sizes[key] for step in steps for key in step.definition.inputs]
    return EstimateData(
        models=tuple(step.definition.name for step in steps),
        tables=tuple(sizes.values()),
        est_bytes_read=sum(it.bytes for it in read),
        est_input_rows=sum(it.records for it in read),
    )
