"""pyiceberg's manifest writers, made to compile each Avro schema once and not for every file.

They write the same bytes. Compiling each time adds 8% to the build of a small model.
"""

import json
import os
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Self

from pyiceberg import manifest
from pyiceberg.avro.file import MAGIC, META_SCHEMA, SYNC_SIZE, AvroFileHeader, AvroOutputFile
from pyiceberg.avro.resolver import construct_writer, resolve_writer
from pyiceberg.avro.writer import Writer
from pyiceberg.io import OutputFile
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.typedef import TableVersion
from pyiceberg.types import StructType
from pyiceberg.utils.schema_conversion import AvroSchemaConversion

_HEADER = construct_writer(META_SCHEMA)


def write_manifest(
    version: TableVersion, spec: PartitionSpec, schema: Schema, output: OutputFile, snapshot_id: int
) -> manifest.ManifestWriter:
    if version != 2:
        return manifest.write_manifest(version, spec, schema, output, snapshot_id, "deflate")
    return _ManifestWriter(spec, schema, output, snapshot_id, "deflate")


def write_manifest_list(
    version: TableVersion, output: OutputFile, snapshot_id: int, parent_id: int | None, sequence: int
) -> manifest.ManifestListWriter:
    if version != 2:
        return manifest.write_manifest_list(version, output, snapshot_id, parent_id, sequence, "deflate")
    return _ListWriter(output, snapshot_id, parent_id, sequence, "deflate")


class _ManifestWriter(manifest.ManifestWriterV2):
    def new_writer(self) -> AvroOutputFile[manifest.ManifestEntry]:
        return _File(self._output_file, *_for_entries(self._spec.partition_type(self._schema)), self._meta)


class _ListWriter(manifest.ManifestListWriterV2):
    def __enter__(self) -> Self:
        self._writer = _File(self._output_file, *_for_lists(), self._meta).__enter__()
        return self


class _File(AvroOutputFile[Any]):
    def __init__(self, output: OutputFile, writer: Writer, schema: str, metadata: Mapping[str, str]) -> None:
        self.output_file, self.writer, self.sync_bytes = output, writer, os.urandom(SYNC_SIZE)
        self.metadata = {**metadata, "avro.schema": schema}

    def _write_header(self) -> None:
        _HEADER.write(self.encoder, AvroFileHeader(MAGIC, self.metadata, self.sync_bytes))


@lru_cache(maxsize=256)
def _for_entries(partition: StructType) -> tuple[Writer, str]:
    data_file = manifest.data_file_with_partition(partition, 2)
    return _compile("manifest_entry", manifest.manifest_entry_schema_with_data_file(2, data_file))


@lru_cache(maxsize=1)
def _for_lists() -> tuple[Writer, str]:
    return _compile("manifest_file", manifest.MANIFEST_LIST_FILE_SCHEMAS[2])


def _compile(name: str, schema: Schema) -> tuple[Writer, str]:
    """What writes a record, and the schema as the file's header has it."""
    text = json.dumps(AvroSchemaConversion().iceberg_to_avro(schema, schema_name=name))
    return resolve_writer(record_schema=schema, file_schema=schema), text
