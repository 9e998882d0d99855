"""The catalog as two tables in SQLite or Postgres."""

import os
import re
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from pyiceberg.catalog.sql import IcebergTables, SqlCatalog, SqlCatalogBaseTable
from pyiceberg.exceptions import CommitFailedException, TableAlreadyExistsError, ValidationError
from pyiceberg.table import CommitTableResponse, Table
from pyiceberg.typedef import Identifier
from sqlalchemy import URL, Connection, Executable, bindparam, event, make_url, select, text
from sqlalchemy.exc import IntegrityError

from reble_engine.contract.errors import ConfigError
from reble_engine.lake.catalog import metadata_files
from reble_engine.lake.catalog.metadata_files import MetadataFile
from reble_engine.lake.catalog.metastore import Metastore, Staged
from reble_engine.lake.catalog.transactions import TableChange, Transactions
from reble_engine.lake.io.fetching import fetch_all
from reble_engine.lake.io.file_io import make_directory

_SQLITE = re.compile(r"(?P<start>sqlite(\+\w+)?:///)(?!:memory:|file:)(?P<path>.+?)(?P<query>\?\w+=[^/]*)?")
_BUSY_MILLISECONDS = 30_000
_CONNECT_SECONDS = "10"
_CREATION_LOCK = 0x1CEBE26
"""Any number will do for Postgres's advisory lock, so long as every worker takes the same."""

_ROWS = SqlCatalogBaseTable.metadata.tables[IcebergTables.__tablename__]
_THE_ROW = (
    _ROWS.c.catalog_name == bindparam("catalog"),
    _ROWS.c.table_namespace == bindparam("namespace"),
    _ROWS.c.table_name == bindparam("table"),
)
_SWAP = (
    _ROWS.update()
    .where(*_THE_ROW, _ROWS.c.metadata_location == bindparam("old"))
    .values(metadata_location=bindparam("new"), previous_metadata_location=bindparam("old"))
)


class Sql(Metastore, SqlCatalog, Transactions):
    def __init__(self, name: str, **properties: str) -> None:
        url = _url(properties["uri"])
        if url.get_backend_name() == "postgresql":
            # A long build outlasts a proxy's idle timeout.
            properties.setdefault("pool_pre_ping", "true")
        super().__init__(name, **{**properties, "uri": url.render_as_string(hide_password=False)})
        self._searched: set[str] = set()
        self._homes: dict[str, str] = {}
        # SQLite makes a thread that finds it busy sleep for longer than the other's commit takes.
        is_sqlite = self.engine.dialect.name == "sqlite"
        self._turn: AbstractContextManager[object] = threading.Lock() if is_sqlite else nullcontext()

    def _spelled(self, identifier: str | Identifier) -> Identifier:
        namespace, table = self.identifier_to_database_and_table(identifier)
        return (*self.identifier_to_tuple(namespace), table)

    def _locate(self, name: Identifier) -> str | None:
        with self._turn, self.engine.connect() as connection:
            location: str | None = connection.scalar(self._location_query, self._row(name))
        return location

    def _locate_all(self, names: Sequence[Identifier]) -> list[str | None]:
        """Each table's current metadata file, with one query for each namespace."""
        if len(names) == 1:
            return [self._locate(*names)]
        listings = {namespace: self._locations(namespace) for namespace in {name[:-1] for name in names}}
        return [listings[name[:-1]].get(name) for name in names]

    def _row(self, name: Identifier) -> dict[str, str]:
        return {"catalog": self.name, "namespace": ".".join(name[:-1]), "table": name[-1]}

    def list_tables(self, namespace: str | Identifier) -> list[Identifier]:
        """Without the ORM, which is slow over thousands of tables."""
        return list(self._locations(namespace)) or super().list_tables(namespace)

    def tables_without(
        self, namespace: Identifier, words: Sequence[bytes], each: Callable[..., None]
    ) -> set[Identifier]:
        """The tables whose metadata has none of `words`. Searching a file costs far less than parsing it."""
        locations, io = self._locations(namespace), self._load_file_io()

        def search(name: Identifier) -> None:
            # A table that cannot be read is not left out, so that loading it says why.
            with suppress(OSError, ValueError, ValidationError):
                content = metadata_files.read_text(io, location := locations[name])
                if any(word in content for word in words):
                    self._latest[name] = MetadataFile(location, content, metadata_files.parse(content))
                else:
                    self._searched.add(location)

        unseen = (name for name, at in locations.items() if at and at not in self._searched)
        each(search, [name for name in unseen if name not in self._latest])
        return {name for name, location in locations.items() if location in self._searched}

    def _locations(self, namespace: str | Identifier) -> dict[Identifier, str]:
        parts = self.identifier_to_tuple(namespace)
        query = select(_ROWS.c.table_name, _ROWS.c.metadata_location).where(
            _ROWS.c.catalog_name == self.name, _ROWS.c.table_namespace == ".".join(parts)
        )
        if (only_tables := self._iceberg_type_filter()) is not None:
            query = query.where(only_tables)
        with self._turn, self.engine.connect() as connection:
            return {(*parts, name): location for name, location in connection.execute(query)}

    def address(self) -> str:
        """What tells this catalog from a copy of it, by whichever route it is reached."""
        if self.engine.dialect.name == "sqlite":
            return f"{Path(self.engine.url.database or '').resolve()} {self.name}"
        server, database = self.engine.url.host, self.engine.url.database
        if self.engine.dialect.name == "postgresql":
            with self.engine.connect() as connection:
                # The URI may leave the database out, or give a pooler's name for it.
                query = text("SELECT system_identifier, current_database() FROM pg_control_system()")
                server, database = connection.execute(query).one()
        return f"{server}/{database} {self.name}"

    def is_beside_another(self, folder: str) -> bool:
        """Whether a SQLite file of our name, and not ours, is the nearest one above a table's folder."""
        if self.engine.dialect.name != "sqlite" or not Path(folder).is_absolute():
            return False
        ours = Path(self.engine.url.database or "")
        found = (parent / ours.name for parent in Path(folder).parents)
        return not next(filter(os.path.isfile, found), ours).samefile(ours)

    def other_names(self, table: Table) -> list[str]:
        """Where else the database lists this table, under any catalog's name."""
        folder = table.metadata_location.rpartition("/")[0]
        # Writers spell the scheme in several ways.
        near = _ROWS.c.metadata_location.contains(
            f"{folder.rpartition(':')[2].lstrip('/')}/", autoescape=True
        )
        columns = _ROWS.c["catalog_name", "table_namespace", "table_name", "metadata_location"]
        with self._turn, self.engine.connect() as connection:
            rows = connection.execute(select(*columns).where(near)).all()
        own, found = tuple(self._row(table.name()).values()), []
        for *names, location in (row for row in rows if tuple(row[:3]) != own):
            with suppress(FileNotFoundError):
                if self._read(tuple(names), location).metadata.table_uuid == table.metadata.table_uuid:
                    found.append(".".join(names[1:] if names[0] == self.name else names))
        return found

    def commit_table(self, table: Table, requirements: Any, updates: Any) -> CommitTableResponse:
        return self.commit_tables([TableChange(table, requirements, updates)])[0]

    def commit_tables(self, changes: Sequence[TableChange]) -> list[CommitTableResponse]:
        """pyiceberg's steps, without its ORM: check, write the metadata, and swap it in if nothing moved."""
        locations = self._locate_all([change.table.name() for change in changes])
        staged = [self._stage(change, location) for change, location in zip(changes, locations, strict=True)]
        # In one order for everyone, so that two transactions on Postgres cannot deadlock.
        changed = sorted((it for it in staged if it.changes), key=lambda it: it.name)
        # Each write waits for the disk or the store, which serves several at once nearly as fast as one.
        fetch_all(self._write, changed, in_threads=True)
        with self._turn, self.engine.begin() as connection:
            for table in changed:
                self._swap(connection, table)
        return [table.reply for table in staged]

    def _swap(self, connection: Connection, staged: Staged) -> None:
        row, name, new = self._row(staged.name), ".".join(staged.name), staged.after.location
        if staged.before is None:
            try:
                connection.execute(
                    _ROWS.insert(), self._create_table_row(row["namespace"], row["table"], new)
                )
            except IntegrityError as error:
                raise TableAlreadyExistsError(f"Table {name} already exists") from error
        elif connection.execute(_SWAP, {**row, "old": staged.before.location, "new": new}).rowcount != 1:
            raise CommitFailedException(f"Another process committed to {name}")

    @cached_property
    def _location_query(self) -> Executable:
        """Built once, and without the ORM, which would take longer than reading the file."""
        query, only_tables = select(_ROWS.c.metadata_location).where(*_THE_ROW), self._iceberg_type_filter()
        return query if only_tables is None else query.where(only_tables)

    def _get_default_warehouse_location(self, database_name: str, table_name: str) -> str:
        if database_name not in self._homes:
            self._homes[database_name] = super()._get_default_warehouse_location(database_name, "")
        return self._homes[database_name] + table_name

    # Frozen, and a millisecond to make.
    _empty_table_metadata = staticmethod(cache(SqlCatalog._empty_table_metadata))

    @staticmethod
    def identifier_to_database_and_table(
        identifier: str | Identifier, err: Any = ValueError
    ) -> tuple[str, str]:
        """pyiceberg lists and loads in a nested namespace, but will not stage a new table in one."""
        *namespace, table = SqlCatalog.identifier_to_tuple(identifier)
        return ".".join(namespace), table

    def create_table_transaction(self, identifier: str | Identifier, *args: Any, **options: Any) -> Any:
        transaction = super().create_table_transaction(identifier, *args, **options)
        transaction._table._identifier = self.identifier_to_tuple(identifier)
        return transaction

    def _init_catalog(self) -> None:
        if self.engine.dialect.name == "sqlite":
            event.listen(self.engine, "connect", _tune_sqlite)
        # pyiceberg takes any error, a lost connection too, to mean that its tables are missing.
        self.engine.connect().close()
        super()._init_catalog()

    def create_tables(self) -> None:
        """Under a lock, since several workers may be the first."""
        with self.engine.begin() as connection:
            if connection.dialect.name == "postgresql":
                connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _CREATION_LOCK})
            elif connection.dialect.name == "sqlite":
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            SqlCatalogBaseTable.metadata.create_all(connection)


def _url(uri: str) -> URL:
    if sqlite := _SQLITE.fullmatch(uri):
        # The path is text, and SQLAlchemy would decode a `%20` in it.
        make_directory(Path(sqlite["path"]).absolute().parent)
        return make_url(f"{sqlite['start']}_{sqlite['query'] or ''}").set(database=sqlite["path"])
    # A bare postgresql:// means psycopg 2 to SQLAlchemy 2.0.
    url = make_url(re.sub(r"^postgres(ql)?://", "postgresql+psycopg://", uri))
    if url.get_backend_name() == "sqlite" and url.database in (None, "", ":memory:"):
        raise ConfigError("warehouse.catalog.uri names no file, so every table would be lost on exit.")
    if url.get_backend_name() == "postgresql":
        return url.update_query_dict({"connect_timeout": _CONNECT_SECONDS, **url.query})
    return url


def _tune_sqlite(connection: Any, _record: object) -> None:
    connection.execute(f"PRAGMA busy_timeout = {_BUSY_MILLISECONDS}")
    # With FULL, a power cut just after a commit can still bring back the journal that undoes it.
    connection.execute("PRAGMA synchronous = EXTRA")
