"""Our manifest writers give the bytes that pyiceberg's own do."""

from decimal import Decimal
from functools import partial
from itertools import product
from unittest import mock

import pytest
from pyiceberg import manifest
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.transforms import IdentityTransform
from pyiceberg.typedef import Record
from pyiceberg.types import DecimalType, IntegerType, LongType, NestedField, StringType

from reble_engine.lake.io.file_io import LakeFileIO
from reble_engine.lake.write import avro_writers

# These differ in one thing each, so a schema compiled for one must not serve the next.
PARTITIONS = [
    None,
    (IntegerType(), 1000, "part", 7),
    (LongType(), 1000, "part", 7),
    (LongType(), 1001, "part", 7),
    (LongType(), 1001, "other", 7),
    (StringType(), 1001, "other", "é"),
    (DecimalType(9, 2), 1001, "other", Decimal("1.50")),
    (DecimalType(20, 2), 1001, "other", Decimal("1.50")),
]


def written(folder, version, partition, required, write_manifest, write_list):
    kind, field_id, name, value = partition or (LongType(), None, None, None)
    spec = PartitionSpec(*([PartitionField(1, field_id, IdentityTransform(), name)] if partition else []))
    file = manifest.DataFile.from_args(
        content=manifest.DataFileContent.DATA,
        file_path="x.parquet",
        file_format=manifest.FileFormat.PARQUET,
        partition=Record(value) if partition else Record(),
        record_count=3,
        file_size_in_bytes=99,
    )
    one, both = (LakeFileIO().new_output(str(folder / it)) for it in ("manifest", "list"))
    with mock.patch("os.urandom", bytes):
        with write_manifest(version, spec, Schema(NestedField(1, "x", kind, required)), one, 5) as entries:
            entries.add(manifest.ManifestEntry.from_args(status=1, data_file=file))
        with write_list(version, both, 5, 4, 2) as manifests:
            manifests.add_manifests([entries.to_manifest_file()])
    return [(folder / it).read_bytes() for it in ("manifest", "list")]


@pytest.mark.parametrize("version", [1, 2])
def test_the_bytes_are_pyicebergs(tmp_path, version):
    theirs = [
        partial(write, avro_compression="deflate")
        for write in (manifest.write_manifest, manifest.write_manifest_list)
    ]
    for case in product(PARTITIONS, (False, True)):
        ours = written(
            tmp_path, version, *case, avro_writers.write_manifest, avro_writers.write_manifest_list
        )
        assert ours == written(tmp_path, version, *case, *theirs)
