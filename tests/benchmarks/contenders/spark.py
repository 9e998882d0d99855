"""Our Spark engine, and plain Spark SQL on the same files. Each starts a local master on every core."""

import json
import os

from tests.benchmarks.contenders.contender import Contender
from tests.benchmarks.contenders.iceberg import Ours

_LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1"}
_JAVA = {name: value for name, value in os.environ.items() if name in ("JAVA_HOME", "PATH")}
_PROGRAM = """
import json, sys
from pyspark.sql import SparkSession
with open(sys.argv[1]) as script:
    settings, sources, models = json.load(script)
spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
for name, glob in sources.items():
    spark.read.parquet(glob).createTempView(name)
for name, text in models.items():
    spark.sql(text).write.parquet(name, compression="zstd")
    spark.read.parquet(name).createTempView(name)
spark.stop()
"""
# The memory and partitions that our engine gives a local master. Spark's own 200 partitions are slower.
_SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "2g",
    "spark.sql.shuffle.partitions": 4 * os.cpu_count(),
    "spark.log.level": "OFF",
    "spark.ui.enabled": False,
    "spark.ui.showConsoleProgress": False,
}


class OursOnSpark(Ours):
    requirements = ()
    environment = _LOOPBACK | _JAVA

    def build(self):
        return super().build("--engine", "spark")


class SparkSql(Contender):
    """It reads and writes zstd Parquet itself, with no metadata."""

    environment = _LOOPBACK | _JAVA

    def lay_out(self):
        script = [_SETTINGS, self.project.source_files, self.project.models]
        (self.folder / "script.json").write_text(json.dumps(script))

    def build(self):
        return self.run("python", "-c", _PROGRAM, "script.json")

    def open_tables(self, database):
        return {name: f"'{self.folder / name}/*.parquet'" for name in self.project.models}
