"""Runs the unit tests under tests/. No catalog is opened, and no credential is needed."""

from collections.abc import Sequence
from contextlib import closing

from reble_engine.compute.unit_tests import Case, Runner
from reble_engine.config.nodes import suggest
from reble_engine.contract.data import Query
from reble_engine.contract.errors import CheckError, LineageError, Problem, raise_problems
from reble_engine.contract.requests import UnitTestRequest
from reble_engine.contract.unit_tests import UnitTestData, UnitTestResult
from reble_engine.project.model import Findings
from reble_engine.project.unit_tests import UnitTest, read_unit_tests
from reble_engine.session.session import Session


def test(session: Session, request: UnitTestRequest) -> UnitTestData:
    project, findings = session.offline_project(), Findings()
    raise_problems(project.problems)
    tests = read_unit_tests(session.config, project, findings)
    session.warn(*findings.warnings)
    raise_problems(findings.problems)
    cases = [_case(it, session.config.namespace) for it in _named(tests, request.test)]
    with closing(Runner(session.config, session.cancellation)) as runner:
        results = tuple(map(runner.run, cases))
    session.fail(*(_failure(it) for it in results if not it.passed))
    return UnitTestData(results)


def _named(tests: Sequence[UnitTest], name: str | None) -> Sequence[UnitTest]:
    if name is None:
        return tests
    if found := [it for it in tests if name.lower() in (it.name.lower(), it.definition.name.lower())]:
        return found
    known = {word for it in tests for word in (it.name, it.definition.name)}
    raise LineageError(f"No unit test has the name or the model `{name}`. {suggest(name, known)}")


def _case(test: UnitTest, namespace: str) -> Case:
    it = test.definition
    query = Query(it.name, it.text, namespace, it.dialect, it.path, it.params, parts=it.parts, names=it.names)
    return Case(test.name, test.place, query, test.given, test.expect)


def _failure(result: UnitTestResult) -> CheckError:
    rows = f"fails. Rows missing: {len(result.missing):,}. Rows not expected: {len(result.unexpected):,}."
    why = f"cannot run. {result.error}" if result.error else rows
    return CheckError(str(Problem(f"The test `{result.name}` {why}", result.path, result.line)))
