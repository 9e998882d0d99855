"""Data files as one Iceberg snapshot: its manifests, its manifest list and its summary."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from pyiceberg.io import FileIO
from pyiceberg.manifest import (
    DataFile,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    ManifestWriter,
)
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.snapshots import Operation, Snapshot, Summary, UpdateMetrics

from reble_engine.lake.catalog import partition_names
from reble_engine.lake.catalog.handle import TableHandle
from reble_engine.lake.io import naming
from reble_engine.lake.io.snapshot_files import DamagedError, read_entries, read_manifests
from reble_engine.lake.write import partitioning
from reble_engine.lake.write.avro_writers import write_manifest, write_manifest_list

_ADDED = ManifestEntryStatus.ADDED
_TOTALS = ("data-files", "records", "files-size", "delete-files", "position-deletes", "equality-deletes")


@dataclass(frozen=True)
class SnapshotChange:
    """How a snapshot's data files differ from its parent's. A full build keeps nothing."""

    added: Sequence[DataFile] = ()
    kept: Sequence[ManifestEntry] = ()
    removed: Sequence[ManifestEntry] = ()
    """Listed in the snapshot, or readers of the change log would see only inserts."""
    drops_unlisted: bool = False
    """The parent has files that cannot be listed, since a manifest is damaged. None of them is kept."""

    @classmethod
    def replacing(cls, handle: TableHandle, snapshot_id: int | None, added: Sequence[DataFile]) -> Self:
        """`added` in place of all of a snapshot's files. This is also how a damaged table is repaired."""
        try:
            return cls(added, removed=live_entries(handle, snapshot_id))
        except (FileNotFoundError, DamagedError):
            return cls(added, drops_unlisted=True)

    def keeping(self, files: Sequence[DataFile]) -> Self:
        """With `files` as well. One that the parent lacks, since a branch made it, counts as added."""
        wanted = {file.file_path: file for file in files}
        kept: list[ManifestEntry] = []
        removed: list[ManifestEntry] = []
        for entry in self.removed:
            (removed if wanted.pop(entry.data_file.file_path, None) is None else kept).append(entry)
        return replace(self, added=[*self.added, *wanted.values()], kept=kept, removed=removed)

    @property
    def operation(self) -> Operation:
        if self.kept and self.removed and not self.added:
            return Operation.DELETE
        return Operation.OVERWRITE if self.removed or self.drops_unlisted else Operation.APPEND


def live_entries(
    handle: TableHandle, snapshot_id: int | None, content: ManifestContent = ManifestContent.DATA
) -> list[ManifestEntry]:
    """The files that a snapshot holds. None for a snapshot that the table lacks."""
    snapshot = None if snapshot_id is None else handle.metadata.snapshot_by_id(snapshot_id)
    attempt = handle.storage.credentials.attempt
    return [
        entry
        for manifest in (attempt(partial(read_manifests, snapshot=snapshot)) if snapshot else ())
        if manifest.content == content and (manifest.has_added_files() or manifest.has_existing_files())
        for entry in attempt(partial(read_entries, manifest=manifest))
    ]


class SnapshotDraft:
    """Manifests are written once. The manifest list holds a sequence number, so each attempt writes one."""

    def __init__(
        self, handle: TableHandle, schema: Schema, spec: PartitionSpec, change: SnapshotChange
    ) -> None:
        """`spec` is that of the new files. The table may not have it yet."""
        self.snapshot_id = secrets.randbits(63) or 1
        self._handle, self._schema, self.change = handle, schema, change
        self._attempt = handle.storage.credentials.attempt
        self._manifests: list[ManifestFile] = []
        added = [ManifestEntry.from_args(status=_ADDED, data_file=file) for file in change.added]
        specs = handle.metadata.specs() | {spec.spec_id: spec}
        for spec_id, entries in _by_spec(added).items():
            self._write_manifest(specs[spec_id], entries, ManifestWriter.add)
        for spec_id, entries in _by_spec(change.kept).items():
            self._write_manifest(specs[spec_id], entries, ManifestWriter.existing)
        # Every reader of this snapshot would have to bind a spec whose column is gone.
        stranded = {it.spec_id for it in partitioning.stranded(handle.metadata, schema)}
        for spec_id, entries in _by_spec(change.removed).items():
            if spec_id not in stranded:
                self._write_manifest(specs[spec_id], entries, ManifestWriter.delete)

    def snapshot(
        self,
        *,
        parent_id: int | None,
        sequence_number: int,
        schema_id: int,
        summary: Mapping[str, str],
        append_to: Snapshot | None = None,
    ) -> Snapshot:
        """With `append_to`, that snapshot's manifests are carried over unread, delete files included."""
        carried = self._attempt(partial(read_manifests, snapshot=append_to)) if append_to else []

        def write(io: FileIO) -> str:
            location = self._new_location(naming.new_manifest_list(self._handle.uuid, self.snapshot_id))
            version, output = self._handle.metadata.format_version, io.new_output(location)
            with write_manifest_list(version, output, self.snapshot_id, parent_id, sequence_number) as writer:
                writer.add_manifests([*self._manifests, *carried])
            return location

        return Snapshot(
            snapshot_id=self.snapshot_id,
            parent_snapshot_id=parent_id,
            sequence_number=sequence_number,
            timestamp_ms=int(self._handle.connection.clock() * 1000),
            manifest_list=self._attempt(write),
            summary=Summary(self.change.operation, **self._metrics(), **self._totals(append_to), **summary),
            schema_id=schema_id,
        )

    def _metrics(self) -> dict[str, str]:
        metrics = UpdateMetrics()
        for file in self.change.added:
            metrics.add_file(file)
        for entry in self.change.removed:
            metrics.remove_file(entry.data_file)
        return metrics.to_dict()

    def _totals(self, append_to: Snapshot | None) -> dict[str, str]:
        files = [*self.change.added, *(entry.data_file for entry in self.change.kept)]
        totals = dict.fromkeys(_TOTALS, 0) | {
            "data-files": len(files),
            "records": sum(file.record_count for file in files),
            "files-size": sum(file.file_size_in_bytes for file in files),
        }
        if append_to is None:
            return {f"total-{name}": str(total) for name, total in totals.items()}
        before = append_to.summary.additional_properties if append_to.summary else {}
        return {
            f"total-{name}": str(total + int(before[f"total-{name}"]))
            for name, total in totals.items()
            if f"total-{name}" in before
        }

    def _write_manifest(
        self,
        spec: PartitionSpec,
        entries: Sequence[ManifestEntry],
        put: Callable[[ManifestWriter, ManifestEntry], object],
    ) -> None:
        # Java binds the spec in a manifest's header to the schema there.
        spec = partition_names.renamed(spec, partition_names.clashes([spec], self._schema), self._schema)

        def write(io: FileIO) -> ManifestFile:
            output = io.new_output(self._new_location(naming.new_manifest(self._handle.uuid)))
            version = self._handle.metadata.format_version
            with write_manifest(version, spec, self._schema, output, self.snapshot_id) as writer:
                for entry in entries:
                    put(writer, entry)
            return writer.to_manifest_file()

        if entries:
            self._manifests.append(self._attempt(write))

    def _new_location(self, name: str) -> str:
        return self._handle.table.location_provider().new_metadata_location(name)


def _by_spec(entries: Sequence[ManifestEntry]) -> dict[int, list[ManifestEntry]]:
    found = defaultdict(list)
    for entry in entries:
        found[entry.data_file.spec_id].append(entry)
    return found
