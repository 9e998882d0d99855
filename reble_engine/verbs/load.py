"""A CSV, Parquet or JSON Lines file into a source table, in one commit."""

import re
import stat
import unicodedata
from pathlib import Path

from reble_engine.apply.loading import write_source
from reble_engine.compute.columns import spell_type
from reble_engine.compute.files.source import content_digest
from reble_engine.config.schema import NAMESPACE_PATTERN
from reble_engine.contract.data import Columns, Query
from reble_engine.contract.errors import BlockedError, ConfigError
from reble_engine.contract.requests import LoadRequest
from reble_engine.contract.results import LoadData
from reble_engine.contract.tables import MAIN
from reble_engine.lake.write.loads import LoadedFile
from reble_engine.project.header import is_model_name
from reble_engine.session.session import Session


def load(session: Session, request: LoadRequest) -> LoadData:
    name, file = _table_name(session, request.table), _regular_file(session, request.file)
    key = name.lower()
    if key in session.project.keys:
        raise BlockedError(f"{name} is a model's table, which only a publish writes. Load into another.")
    seen = session.lake.observe([key]).get(key)
    before = session.lake.relation(seen.head).columns if seen else None
    query = Query(name, "", session.config.namespace, path=request.file, params=request.options, file=file)
    engine = session.compute.files(None if request.replace else before)
    content = LoadedFile(content_digest(file), request.again)
    loaded = write_source(
        session.lake, name, query, engine, session.warn, replace=request.replace, file=content
    )
    now = session.lake.handle(key).state
    if before is not None and (lost := _lost_columns(before, session.lake.relation(now.head).columns)):
        session.warn(f"{loaded.table} now has the file's columns, and no longer has {lost}.")
    if (base := session.config.warehouse.default_base) != MAIN and base in now.refs:
        session.warn(f"The rows went to main, but this project reads {loaded.table} at `{base}`.")
    return loaded


def _table_name(session: Session, given: str) -> str:
    namespace, dot, table = unicodedata.normalize("NFC", given).rpartition(".")
    if table.lower() in ("csv", "tsv", "jsonl", "parquet") and dot:
        raise ConfigError(f"{given!r} looks like a file. The table comes first: `reble load TABLE FILE`.")
    if not is_model_name(table) or (dot and not re.fullmatch(NAMESPACE_PATTERN, namespace)):
        raise ConfigError(
            f"{given[:80]!r} cannot name a table. Write `table` or `namespace.table`, "
            "in letters, digits, `_` and `-`."
        )
    return f"{namespace}.{table}" if dot else _source_name(session, table)


def _source_name(session: Session, table: str) -> str:
    """What a bare name means. Where that is probably not what the user means, they must write it out."""
    config, project = session.config, session.project
    name, model = f"{config.source_namespace}.{table}", project.names.key(table)
    if config.borrows_sources:
        raise BlockedError(
            f"{table} means {name}, which production reads too. To load there, write `{name}`. "
            f"To give {config.namespace} sources of its own, set its `warehouse.source_namespace`."
        )
    is_read = any(name.lower() in inputs for inputs in project.graph.values())
    if model in project.keys and model != name.lower() and not is_read:
        raise BlockedError(
            f"{table} is the model {model}, which only a publish writes. For a source, write `{name}`."
        )
    return name


def _regular_file(session: Session, given: str) -> Path:
    """A file is read more than once, and a pipe would give the second reading only what the first left."""
    file = session.start / given
    try:
        mode = file.stat().st_mode
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        advice = "Download it first." if "://" in given else "Check the path."
        raise ConfigError(f"Cannot read {given}: {cause}. {advice}") from None
    if not stat.S_ISREG(mode):
        what = "a folder. Load its files one by one" if stat.S_ISDIR(mode) else "a stream. Save it to a file"
        raise ConfigError(f"{given} is {what}.")
    return file


def _lost_columns(before: Columns, after: Columns) -> str:
    kept = {(column.name.lower(), spell_type(column)) for column in after}
    lost = (column for column in before if (column.name.lower(), spell_type(column)) not in kept)
    return ", ".join(f"{column.name} ({spell_type(column)})" for column in lost)
