"""Whether a table is the only owner of its files, which it must be before any of them is deleted.

A copied catalog, or a table that was registered twice, has the same uuid and files as the original. So each
catalog and name under which Reble writes a table is listed in the table, and the first is its owner.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import astuple, dataclass
from functools import cache
from typing import Any, Protocol, runtime_checkable

from pyiceberg.catalog import Catalog, MetastoreCatalog
from pyiceberg.exceptions import ForbiddenError, NoSuchNamespaceError, NoSuchTableError
from pyiceberg.table import Table, TableProperties
from pyiceberg.table.update import RemovePropertiesUpdate, SetPropertiesUpdate, TableUpdate
from pyiceberg.typedef import Identifier

from reble_engine.contract.errors import RebleError
from reble_engine.lake.catalog import stored
from reble_engine.lake.io.locations import REMOTE, local_path

HOLDERS = "reble.holders"
TRIMS = TableProperties.METADATA_DELETE_AFTER_COMMIT_ENABLED
_PAUSED = "reble.paused-delete-after-commit"


@dataclass(frozen=True)
class Holder:
    catalog: str
    """A digest of what tells the catalog from its copies."""
    name: str


@runtime_checkable
class Database(Protocol):
    """A catalog whose database we can ask about itself."""

    def address(self) -> str: ...

    def other_names(self, table: Table) -> list[str]: ...

    def is_beside_another(self, folder: str) -> bool: ...


def holders(properties: Mapping[str, str]) -> list[Holder]:
    return _parse(properties.get(HOLDERS, "[]"))


@cache
def _parse(text: str) -> list[Holder]:
    return [Holder(*pair) for pair in json.loads(text)]


class Ownership:
    def __init__(
        self,
        catalog: Catalog,
        project: str,
        call: Callable[[str, Callable[[], Any]], Any],
        loaded: Callable[[], Iterable[Table]],
    ) -> None:
        """`project` is our namespace, `call` calls the catalog, and `loaded` gives the tables seen so far."""
        self._catalog, self.project, self._call, self._loaded = catalog, project.lower(), call, loaded
        self._replaces = re.findall(r"\w+", catalog.properties.get("replaces", ""))
        self._place = cache(self._find_place)

    def doubt(self, table: Table) -> str | None:
        """Why another table may use this one's files. None if it is their only owner."""
        if table.properties.get("gc.enabled", "").lower() == "false":
            return "gc.enabled is false"
        if self._holder(table) is None:
            return "the namespace's properties, which tell a table from a copy, cannot be read"
        owner = self._owner(table)
        if owner != self._holder(table):
            if owner.catalog == self._place(table.name()[:-1])[0]:
                return f"it is a copy of {owner.name}"
            return (
                "another catalog may use the same files. If that catalog is out of use, "
                f"set warehouse.catalog.replaces to {owner.catalog}"
            )
        twins = [_name(it) for it in self._loaded() if _is_twin(it, table)]
        if isinstance(catalog := self._catalog, Database):
            twins += self._call(f"look for copies of {_name(table)}", lambda: catalog.other_names(table))
        return f"{twins[0]} has the same files" if twins else None

    def claim(self, table: Table, *, is_new: bool) -> list[TableUpdate]:
        """What lists this catalog and name in a table that Reble writes, if they are not there yet."""
        us, listed = self._holder(table), holders(table.properties)
        if us is None:
            return []
        wanted = list(dict.fromkeys([us if is_new else self._owner(table), *listed, us]))
        text = json.dumps([astuple(holder) for holder in wanted], separators=(",", ":"))
        updates: list[TableUpdate] = (
            [] if wanted == listed else [SetPropertiesUpdate(updates={HOLDERS: text})]
        )
        if not is_new and self.would_trim_shared_files(table):
            updates.append(SetPropertiesUpdate(updates={TRIMS: "false", _PAUSED: "true"}))
        elif _PAUSED in table.properties and not self.doubt(table):
            updates += [
                SetPropertiesUpdate(updates={TRIMS: "true"}),
                RemovePropertiesUpdate(removals=[_PAUSED]),
            ]
        return updates

    def would_trim_shared_files(self, table: Table) -> bool:
        """A REST server deletes old metadata files itself after a commit, whoever else uses them."""
        is_server = not isinstance(self._catalog, MetastoreCatalog)
        return is_server and table.properties.get(TRIMS, "").lower() == "true" and bool(self.doubt(table))

    def strangers(self, table: Table, properties: Mapping[str, str]) -> frozenset[Holder]:
        """The holders in another metadata file's `properties` that never wrote to `table`: its copies."""
        return frozenset(holders(properties)) - {*holders(table.properties), self._holder(table)}

    def _holder(self, table: Table) -> Holder | None:
        identity, _ = self._place(table.name()[:-1])
        return Holder(identity, _name(table)) if identity else None

    def _owner(self, table: Table) -> Holder:
        """The first holder, or this one if that catalog was replaced or that table was renamed."""
        first, us = next(iter(holders(table.properties)), None) or self._presumed(table), self._holder(table)
        if us is None or first.catalog in self._replaces:
            return us or first
        is_renamed = (
            first.catalog == us.catalog and first.name != us.name and not self._has(first.name, table)
        )
        return us if is_renamed else first

    def _presumed(self, table: Table) -> Holder:
        """The owner of a source, or of a table from before holders were listed, going by where it lies."""
        identity, home = self._place(table.name()[:-1])
        location = _comparable(table.location())
        summaries = (it.summary.additional_properties for it in table.snapshots() if it.summary)
        record = next(filter(None, (stored.read_record(it, _name(table)) for it in summaries)), None)
        is_home = home is None or _lies_in(table, home)
        if record is None:
            # Catalogs put a table in a folder of its name, to which some add a uuid.
            folders = re.split(r"[/.-]", location.lower())
            is_home = is_home and set(re.split(r"[.-]", _name(table))) <= set(folders)
        catalog = identity if is_home and not self._is_copied(location) else _unlisted(table)
        return Holder(catalog, record.base.table if record else _name(table))

    def _is_copied(self, location: str) -> bool:
        """Whether the whole catalog is a copy, as a table that another catalog owns would show."""
        if not isinstance(self._catalog, Database):
            return False
        return self._catalog.is_beside_another(location) or any(map(self._shows_a_copy, self._loaded()))

    def _shows_a_copy(self, table: Table) -> bool:
        first, name = next(iter(holders(table.properties)), None), _name(table)
        if first is None or first.name != name:
            return False
        identity, home = self._place(table.name()[:-1])
        # Another project in this catalog may have a `warehouse` of its own, and so another digest.
        is_near = name.rpartition(".")[0] == self.project or _lies_in(table, home)
        return is_near and first.catalog not in (identity, _unlisted(table), *self._replaces)

    def _has(self, name: str, table: Table) -> bool:
        """Whether the catalog has `table` under `name` as well."""

        def look() -> bool:
            namespace = tuple(name.split(".")[:-1])
            try:
                spelled = [it for it in self._catalog.list_tables(namespace) if ".".join(it).lower() == name]
                return any(_is_twin(self._catalog.load_table(it), table) for it in spelled)
            except (NoSuchNamespaceError, NoSuchTableError):
                return False
            except ForbiddenError:
                return True

        return bool(self._call(f"load {name}", look))

    def _find_place(self, namespace: Identifier) -> tuple[str, str | None]:
        """The catalog's digest, and the folder where it puts the namespace's tables if that is known.

        A server's address is left out, since a laptop and a scheduler may reach it by different ones.
        """
        catalog, doing = self._catalog, f"read the namespace {'.'.join(namespace)}"
        try:
            location = self._call(doing, lambda: catalog.load_namespace_properties(namespace)).get("location")
            is_database = isinstance(catalog, Database)
            address = (
                self._call(doing, catalog.address)
                if isinstance(catalog, Database)
                else type(catalog).__name__
            )
        except (RebleError, NotImplementedError) as error:
            if getattr(error, "retryable", False):
                raise
            return "", None
        home = location or catalog.properties.get("warehouse", "")
        # A REST catalog's `warehouse` may be a name.
        is_folder = home and (is_database or REMOTE.match(home) or home.startswith(("/", "file:")))
        folder = _comparable(home) if is_folder else None
        return _digest(f"{address} {folder or home}"), folder


def _unlisted(table: Table) -> str:
    """Stands for the unknown catalog whose tables lie beside this one."""
    return _digest(_comparable(table.location()).rpartition("/")[0])


def _lies_in(table: Table, folder: str | None) -> bool:
    return folder is not None and _comparable(table.location()).startswith(f"{folder}/")


def _name(table: Table) -> str:
    return ".".join(table.name()).lower()


def _is_twin(other: Table, table: Table) -> bool:
    return other.metadata.table_uuid == table.metadata.table_uuid and other.name() != table.name()


def _comparable(location: str) -> str:
    """One spelling for `file:/x`, `/x` and a link to it, and for `s3://x` and `s3a://x`."""
    path = local_path(location)
    return os.path.realpath(path) if path else location.partition("://")[2].rstrip("/")


def _digest(text: str) -> str:
    return "c" + hashlib.sha256(text.encode()).hexdigest()[:11]
