"""What the contenders share: a venv, a clean environment and a folder to work in."""

import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import MappingProxyType

import duckdb

from tests.benchmarks.projects import kept
from tests.support.measured import measure

_OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
}
RUNS = "runs"
"""The folder that the contenders work in. Nothing in it is deleted until the last of them has run."""
NO_DOWNLOADS = {"autoinstall_known_extensions": "false"}


class Contender:
    requirements = ()
    """pip's arguments for the contender's venv. Without any, it runs in the benchmark's own."""
    environment = MappingProxyType({})
    """Further variables for its commands."""

    def __init__(self, work):
        self.home = work / "home"
        self.home.mkdir(parents=True, exist_ok=True)
        self.folder = work / RUNS / type(self).__name__.lower()
        self.programs = Path(sys.executable).parent
        if self.requirements:
            asked = tuple(it.read_text() if isinstance(it, Path) else it for it in self.requirements)
            name = hashlib.sha256(repr(asked).encode()).hexdigest()[:12]
            self.programs = kept(work / "venvs" / name, self.install) / "bin"

    def install(self, venv):
        print(f"Installing {' '.join(map(str, self.requirements))}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        pip = [venv / "bin/python", "-m", "pip", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "install", *self.requirements], check=True)

    def start(self, project):
        """Begin again from the source tables alone, with no cache or state from an earlier run."""
        self.project = project
        if self.folder.exists():
            # For a minute after many files are deleted, ext4 can take ten times as long to create one.
            self.folder.rename(tempfile.mkdtemp(dir=self.folder.parent))
        (self.folder / "models").mkdir(parents=True)
        self.lay_out()

    def lay_out(self):
        raise NotImplementedError

    def open_tables(self, database):
        """For each model, something that `database` can select its rows from."""
        raise NotImplementedError

    def write_models(self, models):
        for name, text in models.items():
            (self.folder / f"models/{name}.sql").write_text(text)

    def run(self, program, *arguments):
        environment = {"PATH": os.defpath, "HOME": str(self.home), "LANG": "C.UTF-8", **_OFFLINE}
        # So that no one waits for the disk to take what another wrote.
        os.sync()
        return measure([self.programs / program, *arguments], self.folder, environment | self.environment)

    def digests(self):
        """For each model, its columns' names, its number of rows and a hash of them all."""
        with duckdb.connect(config=NO_DOWNLOADS) as database:
            return {name: _digest(database, table) for name, table in self.open_tables(database).items()}


def _digest(database, table):
    """Numbers are compared to four places: the contenders differ in their types, and in the order of sums."""
    rows = database.sql(f"FROM {table}")
    numeric = ("integer", "bigint", "hugeint", "decimal", "double")
    values = [
        f'round("{name}"::DOUBLE, 4)' if kind.id in numeric else f'"{name}"'
        for name, kind in zip(rows.columns, rows.types, strict=True)
    ]
    return rows.columns, *rows.aggregate(f"count(*), sum(hash({', '.join(values)}))").fetchall()[0]
