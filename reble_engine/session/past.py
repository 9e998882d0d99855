"""Finds the publish or the time that `diff --publish` or `query --as-of` means."""

import re
from collections.abc import Collection
from datetime import UTC, datetime

from reble_engine.apply.observe import Observation, based_on, with_past_inputs
from reble_engine.contract.errors import ConfigError
from reble_engine.contract.records import Publication, Version
from reble_engine.plan.as_of import AsOf, ExpiredError, publish_entries, version_as_of
from reble_engine.session.session import Session
from reble_engine.session.workbench import Workbench

_PUBLISH_ID = re.compile(r"[0-9a-f]{12}")


def observe_past(bench: Workbench, needed: Collection[str] = ()) -> Observation:
    """Observe the project, with the tables that only its earlier definitions read."""
    return with_past_inputs(bench.session.lake, bench.observe_all(needed=needed))


def find_entries(session: Session, seen: Observation, publish_id: str) -> dict[str, Publication]:
    """Each table's part in a publish. It is an error if no table remembers it."""
    if entries := publish_entries(seen.tables, publish_id):
        return entries
    retention = f"the retention (`gc.retention_days` is {session.config.gc.retention_days:g})"
    if session.state.history.has(publish_id):
        raise ExpiredError(f"The publish {publish_id} is past {retention}, or its tables were dropped.")
    raise ConfigError(
        f"No table remembers the publish {publish_id}. The id is wrong, or it is past {retention}. "
        "`reble log` lists the publishes."
    )


def read_as_of(session: Session, keys: list[str], text: str) -> dict[str, tuple[Version, str]]:
    """Each table's version at the time or the publish that `text` names, and words that say which it is."""
    is_publish = _PUBLISH_ID.fullmatch(text)
    at = 0.0 if is_publish else _time(text, session.now())
    seen = Workbench(session).observe_all(needed=keys)
    entries = find_entries(session, seen, text) if is_publish else {}
    base_ref = next((it.base_ref for it in entries.values()), session.config.warehouse.default_base)
    when = AsOf(max((it.at for it in entries.values()), default=at), entries)
    tables = based_on(seen.tables, base_ref)
    logs = {key: session.lake.snapshot_log(key) for key in tables}
    versions = {key: version_as_of(tables, key, when, logs) for key in keys}
    return {
        key: (it, f"snapshot {it.snapshot_id}" if it.snapshot_id else "empty") for key, it in versions.items()
    }


def _time(text: str, now: float) -> float:
    try:
        moment = datetime.fromisoformat(text)
        at = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        datetime.fromtimestamp(at, UTC)
    except (ValueError, OverflowError):
        raise ConfigError(
            f"--as-of takes a publish id from `reble log`, or a time such as 2026-01-31T06:00, not `{text}`."
        ) from None
    if at > now:
        raise ConfigError(f"--as-of {text} is in the future. A time without an offset is in UTC.")
    return at
