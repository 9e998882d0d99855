"""What recent runs built, why, and what they held back. Only the state store knows."""

from reble_engine.contract.errors import ConfigError
from reble_engine.contract.names import listed
from reble_engine.contract.requests import RunsRequest
from reble_engine.contract.runs import RunsData
from reble_engine.session.session import Session


def runs(session: Session, request: RunsRequest) -> RunsData:
    session.read_only = True
    if request.limit < 1:
        raise ConfigError(f"--limit is 1 or more, not {request.limit}.")
    found = session.state.runs.recent(request.limit + 1, request.run_id)
    if request.run_id is None:
        if len(found) > request.limit:
            session.warn(f"Only the newest {request.limit} runs are shown. --limit shows more.")
        return RunsData(tuple(found[: request.limit]))
    if not found:
        raise ConfigError(
            f"The state store has no run {request.run_id}. `reble runs` lists those that it has. It keeps a "
            "run for `gc.history_days`, and a local store knows only this checkout's."
        )
    if len(found) > 1:
        raise ConfigError(f"Several runs start with {request.run_id}: {listed(it.run_id for it in found)}.")
    return RunsData(tuple(found), found[0].run_id)
