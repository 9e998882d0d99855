"""Applies a gc plan, or in a dry run only counts what it would remove."""

import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

from reble_engine.apply.observe import Observation, with_past_inputs
from reble_engine.apply.pins import Pins
from reble_engine.contract.errors import ConflictError
from reble_engine.contract.names import listed
from reble_engine.contract.results import GcData
from reble_engine.contract.tables import TableState
from reble_engine.lake.io.failures import FullError
from reble_engine.lake.io.snapshot_files import DamagedError
from reble_engine.lake.io.storage import StoredFile
from reble_engine.lake.lake import Lake
from reble_engine.lake.write import cleanup, refs
from reble_engine.plan.gc import Expiry, GcPlan, Limits
from reble_engine.state.history import History


class Collector:
    def __init__(
        self,
        lake: Lake,
        pins: Pins,
        history: History,
        warn: Callable[..., None],
        limits: Limits,
        *,
        dry_run: bool,
    ) -> None:
        self._lake, self._pins, self._history, self._warn, self._limits = lake, pins, history, warn, limits
        self._acts, self._counting = not dry_run, threading.Lock()
        self._cleaning: Collection[str] = ()
        self._making_room = threading.Lock()
        self._to_search: dict[str, Collection[int]] = {}
        """The tables to search for files, each with the snapshots that a dry run would have removed."""
        self.data = GcData(dry_run=dry_run)

    def clean_catalog(self, seen: Observation, gone: Sequence[Observation], plan: GcPlan) -> None:
        """The caller holds the publish lease, and those of the `gone` branches."""
        self._cleaning = plan.expiries.keys()
        for side in gone:
            tags = ((it, side.pin_names.tag(side.branch.name, it)) for _, it in sorted(side.tables.items()))
            pins = tuple(f"{table.name}@{tag}" for table, tag in tags if tag in table.refs)
            self._add(expired_branches=(side.branch.name,), orphan_tags=pins)
            if self._acts:
                self._commit(partial(self._pins.remove, side, side.branch.built))
        for key, tag in plan.stray_pins:
            table = seen.tables[key]
            self._add(
                **{"orphan_tags" if self._limits.orphans else "unaccounted_tags": (f"{table.name}@{tag}",)}
            )
            if self._acts and self._limits.orphans:
                self._commit(
                    partial(refs.remove_refs, self._lake.handle(key), {tag: table.refs[tag].snapshot_id})
                )

        past = with_past_inputs(self._lake, seen)

        def clean(key: str) -> None:
            try:
                if key in plan.expiries:
                    self._expire(plan.tables[key], plan.expiries[key], past)
                else:
                    self._drop(plan.tables[key])
            except ConflictError as error:
                self._warn(f"{error} The next gc tries {plan.tables[key].name} again.")

        self._lake.each(clean, [*plan.abandoned, *plan.expiries])

    def delete_files(self) -> None:
        """Delete the files that no snapshot reaches. This needs no lease."""
        spared: dict[str, str] = {}

        def delete(key: str) -> None:
            if reason := self._sweep(key, self._to_search[key]):
                spared[self._lake.handle(key).name] = reason

        self._lake.each(delete, sorted(self._to_search))
        for reason in sorted(set(spared.values())):
            names = sorted(name for name in spared if spared[name] == reason)
            self._warn(f"Deleted no file of {listed(names)}: {reason}.")

    def _sweep(self, key: str, without: Collection[int]) -> str | None:
        """Delete one table's dead files, or say why they all stay."""
        handle, limits = self._lake.handle(key), self._limits
        if doubt := cleanup.doubt(handle):
            return doubt
        try:
            files = cleanup.unreachable_files(handle, limits.grace, without, stillborn=limits.orphans)
        except DamagedError as error:
            return f"{error.fault}. Restore that file, or rebuild the model with `reble run --force`"
        self._free(key, files)
        return None

    def _commit(self, commit: Callable[[], None]) -> None:
        """A commit writes a file. In a full warehouse, first delete what needs no commit."""
        try:
            commit()
        except FullError:
            with self._making_room:
                for key in self._cleaning:
                    self._sweep(key, ())
                self._cleaning = ()
            commit()

    def _drop(self, table: TableState) -> None:
        handle = self._lake.handle(table.key)
        if cleanup.doubt(handle):
            # Its files would stay, and nothing could find them again.
            self._to_search[table.key] = ()
            return
        files = cleanup.table_files(handle)
        if not self._acts or cleanup.drop(handle, table):
            self._add(dropped_tables=(table.name,))
            self._free(table.key, files)

    def _expire(self, table: TableState, expiry: Expiry, past: Observation) -> None:
        if self._acts:
            # After this, the table can no longer explain these publishes.
            fading = (
                it
                for it in table.publications
                if it.publish_id in expiry.publish_ids
                or not expiry.snapshots.isdisjoint((it.before.snapshot_id, it.after.snapshot_id))
            )
            self._history.add([past.entry_to_keep(table, it) for it in fading])
            handle = self._lake.handle(table.key)
            self._commit(
                partial(
                    cleanup.expire, handle, table, expiry.snapshots, expiry.fingerprints, expiry.publish_ids
                )
            )
        self._add(expired_snapshots=len(expiry.snapshots))
        self._to_search[table.key] = () if self._acts else expiry.snapshots

    def _free(self, key: str, files: list[StoredFile]) -> None:
        if self._acts:
            files = cleanup.delete_files(self._lake.handle(key), files)
        self._add(deleted_files=len(files), freed_bytes=sum(file.size for file in files))

    def _add(self, **more: int | tuple[str, ...]) -> None:
        with self._counting:
            self.data = replace(
                self.data, **{name: getattr(self.data, name) + it for name, it in more.items()}
            )
