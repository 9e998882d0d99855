"""A DAG file with a task for each model. No catalog is opened, and no credential is needed."""

import ast
import os
import re
from pathlib import Path

from reble_engine.contract.errors import ConfigError, RebleError
from reble_engine.contract.requests import GenerateRequest
from reble_engine.contract.results import GenerateData
from reble_engine.project import FileError, read_text
from reble_engine.project.dag_file import FIRST_LINE, DagOptions, dag_file
from reble_engine.project.tasks import asset_suffix, model_tasks, publishing_runtime
from reble_engine.session.session import Session


def generate(session: Session, request: GenerateRequest) -> GenerateData:
    if request.check and not request.file:
        raise ConfigError("--check needs the file to check: reble generate dags/NAME.py --check")
    tasks = model_tasks(session.offline_project(), session.config.namespace, request.select, request.exclude)
    file = (session.start / request.file).resolve() if request.file else None
    text = dag_file(tasks, publishing_runtime(session.config, tasks), _options(session, request, file))
    if file is None:
        return GenerateData(None, text)
    before = _read(file) if file.exists() else None
    current = before is not None and _same_code(before, text)
    if request.check and not current:
        fault = "does not exist" if before is None else "is out of date, or was generated with other flags"
        raise RebleError(f"{request.file} {fault}. Run this command again without --check.")
    if not current:
        _write(file, before, text)
    return GenerateData(request.file, text, up_to_date=current)


def _options(session: Session, request: GenerateRequest, file: Path | None) -> DagOptions:
    config = session.config
    if file and file.suffix != ".py":
        raise ConfigError(f"{request.file} should be the name of a Python file, such as dags/shop.py.")
    if file and file.is_relative_to(config.lineage.models_path.resolve()):
        raise ConfigError(f"{request.file} would be read as a model. Put it outside the models' folder.")
    dag_id = request.dag_id or re.sub(r"[^\w.-]", "_", file.stem if file else config.namespace)
    if not re.fullmatch(r"[\w.-]{1,250}", dag_id):
        raise ConfigError(f"--dag-id {dag_id!r} should be letters, digits and `_ - .`, up to 250 of them.")
    folder = Path(os.path.relpath(config.root, file.parent if file else session.start.resolve())).as_posix()
    publish = not request.no_publish
    flags = (request.refresh, publish, request.schedule, request.conn_id)
    selectors = (it if isinstance(it, str) else " ".join(it) for it in (request.select, request.exclude))
    return DagOptions(dag_id, folder, *flags, config.profile, asset_suffix(config), *selectors)


def _read(file: Path) -> str:
    try:
        return read_text(file)
    except FileError as error:
        raise ConfigError(f"{file}: {error}") from error


def _same_code(before: str, text: str) -> bool:
    """A formatter may have been over the file."""
    try:
        return ast.dump(ast.parse(before)) == ast.dump(ast.parse(text))
    except SyntaxError:
        return False


def _write(file: Path, before: str | None, text: str) -> None:
    if before and before.strip() and FIRST_LINE.partition(". ")[0] not in before:
        raise ConfigError(f"{file} was not written by `reble generate`. Remove it, or choose another name.")
    # Airflow may be reading the folder, and must never find half a DAG.
    draft = file.with_name(f".{file.name}.{os.getpid()}.tmp")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(text.encode())
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ConfigError(f"Could not write {file}: {error.strerror}.") from error
