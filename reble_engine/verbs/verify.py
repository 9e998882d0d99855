"""Whether production's tables equal a full rebuild on the inputs that they record."""

import math
import shlex
import time
from collections.abc import Collection

from reble_engine.apply.engines import code_in_git
from reble_engine.apply.observe import based_on
from reble_engine.apply.verify import Verifier
from reble_engine.contract.data import DiffOptions
from reble_engine.contract.errors import CheckError, ConfigError, EmptyError, ModelError
from reble_engine.contract.events import EventName
from reble_engine.contract.names import bare, find_key, listed
from reble_engine.contract.requests import VerifyRequest
from reble_engine.contract.results import Verdict, Verified, VerifyData
from reble_engine.plan.verification import Rebuild, plan_rebuild
from reble_engine.session.session import Session
from reble_engine.session.workbench import Workbench


def verify(session: Session, request: VerifyRequest) -> VerifyData:
    session.read_only = True
    if request.rows < 0:
        raise ConfigError(f"--rows is 0 or more, not {request.rows}.")
    if not 0 <= request.tolerance < math.inf:
        raise ConfigError(f"--tolerance is a number of 0 or more, such as 1e-9, not {request.tolerance}.")
    # DuckDB's result is the meaning of every model, and a cluster could not write to our scratch folder.
    bench, config = Workbench(session, engine="duckdb"), session.config
    seen = bench.observe_all()
    tables = based_on(seen.tables, config.warehouse.default_base)
    promoted = {key: it for key, table in tables.items() if (it := table.promoted_definition)}
    checkout = session.project.models_of(promoted)
    unreadable = seen.unreadable.keys() & checkout.keys()
    keys = _chosen(session, {*promoted, *unreadable}, request.model)
    in_git = code_in_git(config.root, {key: promoted[key] for key in keys - unreadable}, checkout, tables)
    verifier = Verifier(session.lake, bench.engines, config.engines.duckdb.temp_directory)
    results = []
    for key in sorted(keys):
        if key in unreadable:
            session.fail(seen.unreadable[key])
            results.append(Verified(key, Verdict.UNVERIFIED, reason="it cannot be loaded"))
            continue
        file = checkout[key].definition if key in checkout else None
        has_code = key in in_git or (file is not None and file.text == promoted[key].text)
        rebuild = plan_rebuild(tables, key, has_code=has_code)
        options = DiffOptions((file or promoted[key]).key, request.rows, request.tolerance)
        results.append(_verify(session, verifier, tables[key].name, rebuild, options))
    return _conclude(session, results)


def _chosen(session: Session, published: Collection[str], name: str | None) -> set[str]:
    if name is None:
        return set(published)
    if (key := find_key(name, published) or session.project.find(name).key) in published:
        return {key}
    raise EmptyError(f"{name} has not been published, so there is nothing to verify.")


def _verify(
    session: Session, verifier: Verifier, table: str, rebuild: Rebuild | str, options: DiffOptions
) -> Verified:
    if isinstance(rebuild, str):
        return Verified(table, Verdict.UNVERIFIED, reason=rebuild)
    session.emit(EventName.VERIFY_TABLE_BEGIN, table=table)
    started = time.monotonic()
    try:
        result = verifier.verify(rebuild, options)
    except ModelError as error:
        session.fail(error)
        result = Verified(table, Verdict.UNVERIFIED, reason="it could not be rebuilt and compared")
    took = round((time.monotonic() - started) * 1000)
    session.emit(EventName.VERIFY_TABLE_END, table=table, verdict=result.verdict.value, duration_ms=took)
    return result


def _conclude(session: Session, results: list[Verified]) -> VerifyData:
    if differing := [it.table for it in results if it.verdict is Verdict.DIFFERS]:
        models = shlex.quote(",".join(map(bare, differing)))
        session.fail(
            CheckError(
                f"A rebuild gives other rows or columns than production has in {listed(differing)}. "
                f"`reble run --refresh --force --models {models}` builds in full and publishes."
            )
        )
    elif not session.failed and all(it.verdict is Verdict.UNVERIFIED for it in results):
        session.fail(EmptyError("No table could be verified." if results else "Nothing is published yet."))
    return VerifyData(tuple(results))
