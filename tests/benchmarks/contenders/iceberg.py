"""The two contenders that write Iceberg tables. They take the same project and commands."""

import json
import shutil
import subprocess
from pathlib import Path

import yaml

from tests.benchmarks.contenders.contender import NO_DOWNLOADS, Contender
from tests.benchmarks.projects import NAMESPACE, open_catalog

_CHECKOUT = Path(__file__).parents[3]
_INSTALL_EXTENSIONS = """
import duckdb, pathlib, sys
for file in sorted(pathlib.Path(sys.prefix).rglob("*.duckdb_extension")):
    duckdb.execute(f"INSTALL '{file}'")
"""


class Ours(Contender):
    """With the default settings, and like the peers with only the packages that it needs."""

    requirements = (f"--editable={_CHECKOUT}", "--constraint", _CHECKOUT / "constraints.txt")

    def engine_settings(self):
        return {"memory_limit": self.project.memory_limit} if self.project.memory_limit else {}

    def lay_out(self):
        shutil.copy(self.project.sources / "catalog.db", self.folder)
        catalog = {"type": "sql", **open_catalog(self.folder).properties}
        config = {
            "version": 1,
            "warehouse": {"namespace": NAMESPACE, "catalog": catalog},
            "branching": {"git_sync": False},
            "engines": {"duckdb": self.engine_settings()},
        }
        (self.folder / "reble.yml").write_text(yaml.safe_dump(config))
        self.write_models(self.project.models)

    def reble(self, *arguments):
        return self.run("reble", "--json", *arguments)

    def build(self, *flags):
        self._ref = "first"
        # Without --force, reble 0.6.1 builds nothing in a new project.
        return self.reble("run", "--change-set", "first", "--force", *flags)

    def promote(self):
        self._ref = "main"
        return self.reble("promote", "--change-set", "first", "--yes")

    def refresh(self):
        return self.reble("run", "--refresh")

    def stage_edit(self, name, text):
        self.build()
        self.promote()
        self.write_models({name: text})
        self.reble("run", "--change-set", "edit", "--force")

    def diff(self, name, key):
        measured = self.reble("diff", "--change-set", "edit")
        [table] = json.loads(measured.stdout)["data"]["tables"]
        assert table["key_columns"] == key, table
        return measured, (table["added"], table["removed"], table["changed"])

    def open_tables(self, database):
        catalog, found = open_catalog(self.folder), {}
        for name in self.project.models:
            table = catalog.load_table((NAMESPACE, name))
            tasks = table.scan(snapshot_id=table.refs()[self._ref].snapshot_id).plan_files()
            files = [task.file.file_path.removeprefix("file://") for task in tasks]
            database.register(f"no_{name}", table.schema().as_arrow().empty_table())
            found[name] = f"read_parquet({files})" if files else f"no_{name}"
        return found


class Reble061(Ours):
    """With compiled SQLGlot, and its fastest way to read: Arrow for tiny tables, else DuckDB's extension."""

    requirements = (
        "reble==0.6.1",
        "duckdb==1.5.5",
        "duckdb-extension-iceberg==1.5.5",
        "duckdb-extension-avro==1.5.5",
        "sqlglot[c]==30.30.0",
    )

    def install(self, venv):
        super().install(venv)
        command = [venv / "bin/python", "-c", _INSTALL_EXTENSIONS]
        subprocess.run(command, env={"HOME": str(self.home)}, check=True)

    def engine_settings(self):
        is_tiny = all(file.stat().st_size < 100_000 for file in self.project.sources.rglob("*.parquet"))
        reading = {"read_mode": "arrow"} if is_tiny else {}
        # With no `settings` it would try to download extensions.
        return {**super().engine_settings(), **reading, "settings": NO_DOWNLOADS}
