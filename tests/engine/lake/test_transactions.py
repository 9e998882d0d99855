"""A publish is one transaction where the catalog has them."""

import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import pyarrow as pa
import pytest
from pyiceberg.serializers import FromInputFile
from sqlalchemy import text

from tests.support.commits import crashing
from tests.support.lakehouses import kinds
from tests.support.relay import Reply, relay
from tests.support.workspace import Workspace

MODELS = [f"m{number}" for number in range(40)]

# The real command. Once it has swapped half of the tables, it says so, and waits for a line or to be killed.
PAUSING = """
import itertools, sys
from reble_engine.cli import main
from reble_engine.lake.catalog.sql import Sql

swap, swaps = Sql._swap, itertools.count(1)

def pause(*arguments):
    swap(*arguments)
    if next(swaps) == 20:
        print("halfway", file=sys.stderr, flush=True)
        sys.stdin.readline()

Sql._swap = pause
sys.exit(main())
"""


class Reader:
    """Reads the catalog in one statement, and then says which SQL each table's main was built from."""

    def __init__(self, ws):
        self._ws, self._io, self._known = ws, ws.table(MODELS[0]).io, {}

    def sees(self):
        with self._ws.catalog.engine.connect() as connection:
            files = connection.scalars(text("select metadata_location from iceberg_tables")).all()
        for file in set(files) - self._known.keys():
            self._known[file] = (
                FromInputFile.table_metadata(self._io.new_input(file)).schema().column_names[0]
            )
        return frozenset(self._known[file] for file in files)

    @contextmanager
    def polling(self):
        seen, done = set(), threading.Event()

        def poll():
            while not done.wait(0.002):
                seen.add(self.sees())

        thread = threading.Thread(target=poll)
        thread.start()
        try:
            yield seen
        finally:
            done.set()
            thread.join()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_reader_never_sees_old_and_new_tables_together(kind, request, tmp_path):
    catalog = None
    if kind == "postgres":
        uri = (
            request.getfixturevalue("postgres")
            .create_database()
            .replace("postgresql:", "postgresql+psycopg:")
        )
        catalog = {"type": "sql", "uri": uri, "warehouse": str(tmp_path / "lake")}
    ws = Workspace(tmp_path / "project", catalog, state={"lease_timeout_seconds": 60})
    ws.ship(**dict.fromkeys(MODELS, "select 1 as old"))
    ws.models(**dict.fromkeys(MODELS, "select 2 as new"))
    ws.run().unwrap()
    reader, command = Reader(ws), [sys.executable, "-c", PAUSING, "--config", str(ws.root), "promote"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)

    with reader.polling() as seen:
        for killed, ending in ((True, {"old"}), (False, {"new"})):
            with subprocess.Popen(command, text=True, **pipes) as promote:
                assert any("halfway" in line for line in promote.stderr)
                assert reader.sees() == {"old"}
                if killed:
                    promote.kill()
                report, _ = promote.communicate(None if killed else "go on\n")
            assert (promote.returncode, reader.sees()) == (-signal.SIGKILL if killed else 0, ending)
    assert "Promoted 40 tables in one transaction." in report
    assert seen == {frozenset({"old"}), frozenset({"new"})}
    ws.catalog.close()


@pytest.mark.parametrize("landed", [False, True])
@pytest.mark.parametrize("verb", ["refresh", "rollback"])
def test_a_refresh_and_a_rollback_move_all_tables_or_none(ws, verb, landed):
    ws.ingest("raw", id=[1, 2], v=[10, 20])
    ws.ship(a="from raw", b="from a")
    ws.ship(a="select id, v from raw where id > 1")
    ws.ingest("raw", id=[3], v=[30])
    call = ws.rollback if verb == "rollback" else lambda: ws.run(refresh=True)
    assert crashing(call, lambda commit: commit.publishes and commit.table == "b", landed=landed) is None
    assert len(ws.rows("a")) == len(ws.rows("b")) == (2 if landed else 1)


@pytest.mark.parametrize("kind", kinds("sqlite", "java", "glue"))
def test_the_result_says_whether_the_publish_was_atomic(open_house, kind):
    house = open_house(kind)
    house.source("raw", pa.table({"id": [1]}))
    house.model("a", "from raw")
    house.model("b", "from a")
    promoted = house.publish()
    night = house.reble.run(refresh=True, force=True).unwrap()
    assert house.rows("b") == [(1,)]
    assert {promoted.atomic, night.atomic, house.reble.rollback().unwrap().atomic} == {kind != "glue"}


@pytest.mark.slow
def test_a_rest_transaction_whose_reply_is_lost_is_made_once(open_house, java_iceberg):
    house, transactions = open_house("java"), []
    house.model("a", "select 1 as id")
    house.model("b", "from a")
    house.reble.run().unwrap()

    def lose_the_reply(call, forward):
        reply = forward(call)
        if not call.path.endswith("/transactions/commit"):
            return reply
        transactions.append(call)
        return Reply(504)

    with relay(java_iceberg.rest_uri, lose_the_reply) as uri, pytest.MonkeyPatch.context() as patch:
        patch.setitem(house.environ, "CATALOG_URI", uri)
        assert house.reble.promote().unwrap().atomic
    assert (len(transactions), house.rows("b")) == (1, [(1,)])


@pytest.mark.slow
def test_a_rest_transaction_that_landed_is_reported_though_the_catalog_then_fails(open_house, java_iceberg):
    house, landed = open_house("java"), threading.Event()
    house.model("a", "select 1 as id")
    house.model("b", "from a")
    built = {it.table: it.snapshot for it in house.reble.run().unwrap().results}

    def fail_afterwards(call, forward):
        if landed.is_set():
            return Reply(503, headers={"Retry-After": "3600"})
        if call.path.endswith("/transactions/commit"):
            landed.set()
        return forward(call)

    with relay(java_iceberg.rest_uri, fail_afterwards) as uri, pytest.MonkeyPatch.context() as patch:
        patch.setitem(house.environ, "CATALOG_URI", uri)
        result = house.reble.promote()
    published = {table: (it.status, it.snapshot) for table, it in result.unwrap().results.items()}
    assert published == {table: ("promoted", snapshot) for table, snapshot in built.items()}
    assert "keeps some refs" in result.warnings[0]
    assert house.rows("b") == [(1,)]
