"""Start a project, and try its catalog and storage. Where there is a reble.yml already, it is only tried."""

import os
from dataclasses import replace
from pathlib import Path

from reble_engine.apply.loading import write_source
from reble_engine.config import CONFIG_NAME, Config, load_config
from reble_engine.config.dbt_folders import PROJECT_FILE
from reble_engine.contract.data import Query
from reble_engine.contract.definitions import table_key
from reble_engine.contract.errors import ConfigError, RebleError
from reble_engine.contract.requests import InitRequest
from reble_engine.contract.results import InitData
from reble_engine.lake.catalog.opening import probe
from reble_engine.project import scaffold
from reble_engine.session.session import Session


def init(session: Session, request: InitRequest) -> InitData:
    file = session.config_path = _config_file(session)
    is_new = not file.exists()
    created = _write_new(file, request) if is_new else _complete(session.config, request)
    data = InitData(str(file), tuple(created))
    again = "`reble init --example`" if request.example else "`reble init`"
    try:
        if is_new and (blanks := _blanks(session, file)):
            return replace(data, next_step=f"Fill in {blanks} in {file.name}, then run {again} to try it.")
        _probe(session.config)
        if request.example:
            step = "`reble run --refresh` builds the models and publishes them."
            return replace(data, tables=_load_example(session), next_step=step)
    except RebleError as error:
        session.fail(error)
        return replace(data, next_step=f"Correct that, then run {again} again.")
    if session.config.dbt:
        step = (
            "Set `warehouse.namespace` to dbt's production schema. `reble validate` then tries the project."
        )
        return replace(data, next_step=step)
    return replace(data, next_step="`reble load TABLE FILE` adds a source table; `reble run` builds models.")


def _config_file(session: Session) -> Path:
    """Never one in a folder above, which belongs to another project."""
    given = session.start / (session.config_path or "")
    names_a_file = given.is_file() or (given.suffix in (".yml", ".yaml") and not given.is_dir())
    return given if session.config_path and names_a_file else given / CONFIG_NAME


def _write_new(file: Path, request: InitRequest) -> list[str]:
    namespace = request.namespace or ("shop" if request.example else "analytics")
    for_dbt = (file.parent / PROJECT_FILE).is_file()
    if for_dbt and request.example:
        raise ConfigError(f"{file.parent} holds a dbt project. Run init --example in an empty folder.")
    files = {file.name: scaffold.config_text(request.catalog, namespace, request.engine, for_dbt=for_dbt)}
    if request.example:
        files |= scaffold.example_files(file.parent, "models")
    folder, ignored = "." if for_dbt else "models", scaffold.CATALOGS[request.catalog].ignored
    return scaffold.write_project(file.parent, files, folder, ignored)


def _complete(config: Config, request: InitRequest) -> list[str]:
    unasked = InitRequest()
    for flag, written in (
        ("catalog", config.warehouse.catalog.type),
        ("namespace", config.namespace),
        ("engine", config.compute_policy.prefer),
    ):
        if getattr(request, flag) not in (getattr(unasked, flag), written):
            raise ConfigError(
                f"{config.path} already exists, with the {flag} `{written}`, and init never overwrites. "
                f"Edit that file, or leave out --{flag}."
            )
    models = Path(os.path.relpath(config.lineage.models_path, config.root)).as_posix()
    files = scaffold.example_files(config.root, models) if request.example else {}
    return scaffold.write_project(config.root, files, "." if config.dbt else models)


def _blanks(session: Session, file: Path) -> str:
    """What the new file leaves open, and the environment does not give."""
    catalog = load_config(file, session.profile, environ=session.environ, offline=True).warehouse.catalog
    wanted = scaffold.CATALOGS[catalog.type].to_fill_in
    return " and ".join(f"`{key}`" for key in wanted if not catalog.properties.get(key))


def _probe(config: Config) -> None:
    try:
        probe(config)
    except RebleError as error:
        raise ConfigError(*error.messages, retryable=error.retryable) from error


def _load_example(session: Session) -> tuple[str, ...]:
    namespace, loaded = session.config.source_namespace, []
    for name, text in scaffold.example_sources().items():
        key = table_key(namespace, name)
        if existing := session.lake.observe([key]).get(key):
            session.warn(f"{existing.name} already exists, and was left as it is.")
        else:
            query, engine = Query(name, text, namespace), session.compute.duckdb
            loaded.append(
                write_source(session.lake, f"{namespace}.{name}", query, engine, session.warn).table
            )
    return tuple(loaded)
