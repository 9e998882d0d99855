"""Every fault that the files show by themselves. No catalog is opened, and no credential is needed."""

from collections.abc import Iterator

from reble_engine.config import load_config
from reble_engine.contract.data import Query
from reble_engine.contract.definitions import Language
from reble_engine.contract.errors import ConfigError, ModelError, Outcome, Problem, raise_problems
from reble_engine.contract.requests import ValidateRequest
from reble_engine.contract.results import ValidateData
from reble_engine.project import Model
from reble_engine.project.model import Findings
from reble_engine.project.source_checks import freshness_rules
from reble_engine.project.unit_tests import read_unit_tests
from reble_engine.session.session import Session
from reble_engine.sql.captures import find_capture


def validate(session: Session, request: ValidateRequest) -> ValidateData:
    project = session.offline_project()
    try:
        load_config(session.config.path, session.profile, environ=session.environ)
    except ConfigError as error:
        session.warn(*(f"{message} Commands that connect will stop at this." for message in error.messages))
    models = project.models.values()
    findings = Findings()
    if not project.problems:
        read_unit_tests(session.config, project, findings)
    captures = (
        find_capture(model.definition) for model in models if model.definition.language is Language.SQL
    )
    raise_problems(
        [
            *project.problems,
            *findings.problems,
            *dict.fromkeys(filter(None, captures)),
            *(fault for model in models for fault in _csv_faults(session, model)),
        ]
    )
    checks = {
        (check, model.key) if check in model.definition.own_checks else check.name
        for model in models
        for check in model.definition.checks
    }
    return ValidateData(
        models=len(models) + len(project.inline),
        checks=len(checks) + len(freshness_rules(session.config, project.names)),
    )


def _csv_faults(session: Session, model: Model) -> Iterator[Problem]:
    definition = model.definition
    if definition.language is not Language.CSV:
        return
    from reble_engine.compute.files import check_file

    query = Query(
        model.name,
        definition.text,
        session.config.namespace,
        path=definition.path,
        params=definition.params,
        language=Language.CSV,
        file=model.file,
    )
    try:
        check_file(query, session.cancellation, session.warn)
    except (ConfigError, ModelError) as error:
        outcome = Outcome.CONFIG if isinstance(error, ConfigError) else Outcome.LINEAGE
        yield from (Problem(message, outcome=outcome) for message in error.messages)
