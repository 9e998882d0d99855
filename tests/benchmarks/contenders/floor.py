"""One DuckDB process that writes the same results to zstd Parquet, with no metadata."""

import json

import duckdb

from tests.benchmarks.contenders.contender import Contender

_PROGRAM = """
import duckdb, json, sys
database = duckdb.connect(config={"autoinstall_known_extensions": False})
database.execute("SET enable_progress_bar = false")
with open(sys.argv[1]) as script:
    for statement in json.load(script):
        rows = database.execute(statement).fetchall()
print(json.dumps(rows))
"""
_COUNTS = """
SELECT count(*) FILTER (old.row IS NULL), count(*) FILTER (new.row IS NULL),
    count(*) FILTER (old.row <> new.row)
FROM (SELECT {key}, hash(*COLUMNS(*)) AS row FROM 'before.parquet') AS old
FULL JOIN (SELECT {key}, hash(*COLUMNS(*)) AS row FROM '{name}.parquet') AS new USING ({key})
"""


class Floor(Contender):
    requirements = (f"duckdb=={duckdb.__version__}",)

    def lay_out(self):
        files, limit = self.project.source_files, self.project.memory_limit
        self._setup = [f"SET memory_limit = '{limit}'"] if limit else []
        self._setup += [f"CREATE VIEW {name} AS FROM '{glob}'" for name, glob in files.items()]

    def build(self):
        return self._build(self.project.models)

    def stage_edit(self, name, text):
        self.build()
        (self.folder / f"{name}.parquet").rename(self.folder / "before.parquet")
        self._build({name: text})

    def diff(self, name, key):
        """Only counts, and only by hash."""
        measured = self._execute([_COUNTS.format(name=name, key=", ".join(key))])
        return measured, tuple(json.loads(measured.stdout)[0])

    def open_tables(self, database):
        return {name: f"'{self.folder / name}.parquet'" for name in self.project.models}

    def _build(self, models):
        steps = (
            f"COPY ({text}) TO '{name}.parquet' (FORMAT parquet, COMPRESSION zstd); "
            f"CREATE VIEW {name} AS FROM '{name}.parquet'"
            for name, text in models.items()
        )
        return self._execute([*self._setup, *steps])

    def _execute(self, statements):
        (self.folder / "script.json").write_text(json.dumps(statements))
        return self.run("python", "-c", _PROGRAM, "script.json")
