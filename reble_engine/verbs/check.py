"""Run every check on production's tables and on the sources. Nothing is built."""

from collections.abc import Iterator
from dataclasses import replace

from reble_engine.apply.checks import announce, describe_failure
from reble_engine.apply.freshness import FreshnessChecks
from reble_engine.apply.observe import Observation
from reble_engine.contract.definitions import Definition
from reble_engine.contract.errors import CheckError, EmptyError, RebleError
from reble_engine.contract.names import listed
from reble_engine.contract.requests import CheckRequest
from reble_engine.contract.results import CheckData, CheckResult
from reble_engine.plan.checks import is_on_sources, owners_of
from reble_engine.plan.overlay import Definitions, graph, overlay
from reble_engine.plan.production import published_record
from reble_engine.plan.start import give_same_rows
from reble_engine.project import ancestors
from reble_engine.project.source_checks import freshness_rules
from reble_engine.session.session import Session
from reble_engine.session.workbench import Workbench


def check(session: Session, request: CheckRequest) -> CheckData:
    session.read_only = True
    bench, rules = Workbench(session), freshness_rules(session.config, session.project.names)
    seen = bench.observe_all({*bench.inputs, *(rule.key for rule in rules)}, needed=bench.checkout())
    files = bench.checkout_for(seen)
    seen = seen.on(replace(seen.branch, base_ref=session.config.warehouse.default_base))
    project = _with_new_checks(session, overlay(seen.tables, files, {}), files)
    keys = list(project)
    if request.model:
        keys = [session.project.find(request.model).key]
        if keys[0] not in project:
            raise EmptyError(f"{request.model} has not been published, so there is nothing to check.")
        read = ancestors(graph(project), keys)
        rules = tuple(rule for rule in rules if rule.key in read)
    elif not project and not rules:
        raise EmptyError("Nothing is published yet, so there is nothing to check.")
    fresh = FreshnessChecks(session.lake, bench.engines).run(seen, rules)
    own = [it for key in keys for it in _own_checks(bench, seen, key, project[key])]
    announce(session.emit, (it for it in (*fresh, *own) if isinstance(it, CheckResult)))
    answers = [*fresh, *own, *_other_checks(bench, seen, project, keys)]
    results = tuple(it for it in answers if isinstance(it, CheckResult))
    session.fail(*(it for it in answers if isinstance(it, RebleError)))
    session.fail(*(CheckError(f"{describe_failure(it)}.") for it in results if it.blocks))
    session.warn(*(f"{describe_failure(it)}." for it in results if it.warns and not it.passed))
    return CheckData(results)


def _with_new_checks(session: Session, promoted: Definitions, files: Definitions) -> Definitions:
    """The promoted models. One whose file gives the same rows has the checks of both."""
    project, edited = dict(promoted), []
    for key, file in files.items():
        then = promoted.get(key)
        if then and then.fingerprint == file.fingerprint:
            project[key] = file
        elif then and give_same_rows(then, file):
            project[key] = replace(file, checks=tuple(dict.fromkeys((*file.checks, *then.checks))))
        elif set(file.checks) - set(then.checks if then else ()):
            edited.append(file.name)
    if edited:
        session.warn(f"The new checks of {listed(edited)} wait for SQL that production does not have yet.")
    return project


def _own_checks(
    bench: Workbench, seen: Observation, key: str, definition: Definition
) -> Iterator[CheckResult | RebleError]:
    if not definition.header_checks:
        return
    table, engines = seen.tables[key], bench.engines
    record = published_record(table)
    query = engines.query(key, definition, record.params if record else {})
    try:
        rows = bench.session.lake.relation(table.head)
        yield from engines.inspector(key, definition).check_rows(query, rows, definition.header_checks)
    except RebleError as error:
        if error.retryable:
            raise
        yield error


def _other_checks(
    bench: Workbench, seen: Observation, project: Definitions, keys: list[str]
) -> Iterator[CheckResult | RebleError]:
    for it, owners in owners_of(project).items():
        if any(key in keys for key in (*owners, *it.inputs)):
            # A check on sources alone is about their rows now, which the next refresh will read.
            readers = () if is_on_sources(it, owners) else owners
            yield bench.pipeline.checks.answer(seen, it, {key: project[key] for key in owners}, readers)
