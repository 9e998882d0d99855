"""Undoing a publish, and the log of publishes."""

from functools import partial

import pytest

from tests.support.commits import compact, crashing, expire_unreferenced, intercept, once
from tests.support.results import said

WIDER = "select id, v * 2 as v, 'x' as note from raw"


def test_rows_schema_and_definition_go_back_together(chain):
    before = chain.refs("a"), chain.refs("b")
    chain.ship(a=WIDER, c="from b")
    chain.rollback().unwrap()
    assert (chain.refs("a"), chain.refs("b")) == before
    assert chain.arrow("a").column_names == ["id", "v"]
    assert chain.rows("c") == []
    assert "already undone" in said(chain.rollback())

    chain.ingest("raw", id=[3], v=[30])
    chain.run(refresh=True).unwrap()
    assert chain.rows("b") == [(1, 11), (2, 21), (3, 31)]
    assert chain.rows("c") == []


@pytest.mark.slow
@pytest.mark.parametrize("killed", [False, True])
def test_after_refreshes_the_earlier_sql_is_rebuilt_on_current_sources(chain, table_by_table, killed):
    chain.ship(a=WIDER)
    chain.ingest("raw", id=[3], v=[30])
    chain.run(refresh=True, change_set="nightly").unwrap()
    if killed:
        assert crashing(chain.rollback, lambda commit: commit.publishes) is None
    assert chain.rollback().unwrap().rebuilt
    assert chain.rows("a") == [(1, 10), (2, 20), (3, 30)]
    assert chain.rows("b") == [(1, 11), (2, 21), (3, 31)]
    assert not chain.leftovers("a", "raw")


def test_a_later_promote_is_in_the_way_until_it_is_undone(chain):
    chain.ship(a=WIDER)
    chain.models(b="select id, v + 100 as v from a")
    chain.run(change_set="later").unwrap()
    later = chain.promote(change_set="later").unwrap().publish_id
    refused = chain.rollback()
    assert refused.exit_code == 4
    assert f"reble rollback --publish {later}" in said(refused)
    chain.rollback(publish=later).unwrap()
    chain.rollback().unwrap()
    assert chain.rows("b") == [(1, 11), (2, 21)]


def test_undoing_a_refresh_warns_that_it_will_come_back(chain):
    chain.ingest("raw", id=[3], v=[30])
    chain.run(refresh=True).unwrap()
    assert "unless the source is fixed" in said(chain.rollback())
    assert chain.rows("b") == [(1, 11), (2, 21)]


def test_a_killed_rollback_is_finished_by_its_retry_and_not_by_the_nightly(chain, table_by_table):
    chain.ship(a=WIDER)
    assert crashing(chain.rollback, lambda commit: commit.publishes) is None
    assert chain.run(refresh=True, change_set="nightly").exit_code == 4
    chain.rollback().unwrap()
    assert (chain.rows("a"), chain.rows("b")) == ([(1, 10), (2, 20)], [(1, 11), (2, 21)])


def test_another_tools_row_is_never_rolled_away(chain):
    chain.ship(a="select id, v * 2 as v from raw")
    with intercept(before=once(lambda commit: commit.publishes, lambda: chain.ingest("b", id=[99], v=[0]))):
        assert chain.rollback().exit_code == 4
    assert chain.rollback().exit_code == 4
    assert (99, 0) in chain.rows("b")


def test_the_log_says_who_published_what_and_outlives_the_tables_memory(chain):
    chain.environ |= {"AIRFLOW_CTX_DAG_ID": "deploy", "AIRFLOW_CTX_DAG_RUN_ID": "monday"}
    promoted = chain.ship(a=WIDER).publish_id
    chain.rollback().unwrap()
    undo, promote, _ = entries = chain.log(model="a").unwrap().entries
    assert (undo.verb, undo.undoes) == ("rollback", promoted)
    assert (promote.by, promote.sql, promote.rows) == ("airflow:deploy/monday", WIDER, 2)

    chain.forget_state()
    chain.ahead = 30 * 86_400
    chain.gc().unwrap()
    assert chain.log(model="a").unwrap().entries == entries


def nightly(ws):
    ws.ingest("raw", id=[3], v=[30])
    ws.run(refresh=True, change_set="nightly").unwrap()


def test_the_earlier_sql_may_read_a_table_that_nothing_reads_now(chain):
    chain.ingest("landing.raw", id=[7], v=[70])
    chain.ship(a="from landing.raw")
    chain.ship(a="select id, -v as v from raw")
    nightly(chain)
    chain.rollback().unwrap()
    assert chain.rows("b") == [(7, 71)]


def test_a_colleagues_reader_is_in_the_way_though_this_checkout_lacks_it(chain, tmp_path):
    chain.ship(a=WIDER)
    colleague = chain.clone(tmp_path / "colleague")
    colleague.environ["REBLE_CHANGE_SET"] = "theirs"
    colleague.ship(c="select note from a")
    assert chain.rollback().exit_code == 4


def test_a_source_that_became_a_model_is_a_source_again_for_its_readers(ws):
    ws.ingest("raw", id=[1], v=[10])
    ws.ingest("a", id=[7], v=[7])
    ws.ship(b="from a")
    ws.models(a="from raw")
    ws.run().unwrap()
    ws.promote(overwrite=["a"]).unwrap()
    nightly(ws)
    ws.rollback().unwrap()
    assert ws.rows("a") == ws.rows("b") == [(7, 7)]


def test_the_half_of_a_promote_that_was_then_discarded_can_be_undone(chain, table_by_table):
    chain.models(a=WIDER)
    chain.run().unwrap()
    assert crashing(chain.promote, lambda commit: commit.publishes) is None
    chain.branch_discard().unwrap()
    chain.rollback().unwrap()
    assert chain.rows("a") == [(1, 10), (2, 20)]


def test_the_leftover_refs_of_an_undone_promote_are_not_promoted_again(chain):
    chain.models(a=WIDER)
    chain.run().unwrap()
    assert crashing(chain.promote, lambda commit: commit.publishes and commit.table == "b") is None
    chain.rollback().unwrap()
    assert not chain.leftovers("raw", "a", "b")
    assert chain.promote().exit_code == 4
    assert chain.rows("a") == [(1, 10), (2, 20)]


@pytest.mark.slow
@pytest.mark.parametrize("maintained", [False, True])
def test_the_earlier_sql_is_rebuilt_if_a_model_that_only_it_read_has_changed(chain, maintained):
    chain.ship(p="from raw", c="select sum(v)::int as s from p")
    if maintained:
        compact(chain.table("c"))
        expire_unreferenced(chain.table("c"))
    promote = chain.ship(c="select sum(v)::int as s from a").publish_id
    chain.ship(p="select id, v * 100 as v from raw")
    chain.rollback(publish=promote).unwrap()
    assert chain.rows("c") == [(3000,)]


@pytest.mark.slow
def test_a_reader_that_got_the_undone_rows_is_rebuilt_though_this_checkout_lacks_it(chain, tmp_path):
    colleague = chain.clone(tmp_path / "colleague")
    colleague.ship(x="from a")
    promote = chain.ship(a="select id, v * 999 as v from raw").publish_id
    colleague.run(refresh=True).unwrap()
    assert chain.rows("x") == [(1, 9990), (2, 19980)]
    chain.rollback(publish=promote).unwrap()
    assert chain.rows("x") == [(1, 10), (2, 20)]


DAILY = '-- replace_where: day = $day\n-- params: {day: "{{ ds }}"}\nselect $day as day, N as n'


@pytest.mark.slow
def test_a_readers_slices_that_got_the_undone_rows_are_filled_again(ws, tmp_path):
    ws.ship(a="select 1 as v")
    colleague = ws.clone(tmp_path / "colleague")
    colleague.models(d=DAILY.replace("N", "v") + " from a")
    colleague.run(logical_date="2026-01-01").unwrap()
    colleague.promote().unwrap()
    promote = ws.ship(a="select 999 as v").publish_id
    for day in (2, 3):
        colleague.run(refresh=True, logical_date=f"2026-01-0{day}").unwrap()
    ws.rollback(publish=promote).unwrap()
    assert [n for _, n in ws.rows("d")] == [1, 1, 1]


@pytest.mark.slow
def test_a_killed_rollbacks_retry_fills_the_slices_of_the_tables_that_are_left(ws, table_by_table):
    ws.models(a="select 1 as v", d=DAILY.replace("N", "v") + " from a")
    ws.run(refresh=True, logical_date="2026-01-01").unwrap()
    promote = ws.ship(a="select 999 as v").publish_id
    ws.run(refresh=True, logical_date="2026-01-02").unwrap()
    undo = partial(ws.rollback, publish=promote)
    assert crashing(undo, lambda commit: commit.publishes and commit.table == "a", landed=True) is None
    undo().unwrap()
    assert [n for _, n in ws.rows("d")] == [1, 1]


@pytest.mark.slow
def test_a_backfill_is_undone_though_it_changed_no_definition(ws):
    ws.models(d=DAILY.replace("N", "$k").replace('"}', '", k: 1}'))
    ws.run(refresh=True, logical_date="2026-01-01").unwrap()
    ws.run(models=["d"], params={"k": 999}, logical_date="2026-01-01").unwrap()
    promote = ws.promote().unwrap().publish_id
    ws.run(refresh=True, logical_date="2026-01-02").unwrap()
    ws.rollback(publish=promote).unwrap()
    assert [n for _, n in ws.rows("d")] == [1, 1]


@pytest.mark.slow
def test_a_history_goes_back_as_it_was_though_its_parent_has_moved(chain):
    history = "-- kind: history\n-- key: id\nselect id, v * K as v from a"
    chain.ship(h=history.replace("K", "1"))
    before = chain.rows("h")
    promote = chain.ship(h=history.replace("K", "999")).publish_id
    chain.ingest("raw", id=[3], v=[30])
    chain.run(refresh=True, exclude=["h"]).unwrap()
    chain.rollback(publish=promote).unwrap()
    assert chain.rows("h") == before


@pytest.mark.slow
def test_a_rollback_that_cannot_tell_which_slices_to_refill_is_refused(ws):
    ws.models(d=DAILY.replace("N", "1"))
    ws.run(refresh=True, logical_date="2026-01-01").unwrap()
    ws.models(d=DAILY.replace("N", "1000"))
    ws.run(start="2026-01-01", end="2026-01-01").unwrap()
    promote = ws.promote().unwrap().publish_id
    ws.run(refresh=True, logical_date="2026-01-02").unwrap()
    expire_unreferenced(ws.table("d"))
    refused = ws.rollback(publish=promote)
    assert (refused.exit_code, "which slices" in said(refused)) == (4, True)

    ws.models(d=DAILY.replace("N", "1"))
    ws.run(as_written=True, start="2026-01-01", end="2026-01-02").unwrap()
    ws.promote().unwrap()
    assert [n for _, n in ws.rows("d")] == [1, 1]


@pytest.mark.slow
@pytest.mark.parametrize("expired", [False, True])
def test_a_rollback_says_so_if_the_history_that_it_would_bring_back_has_expired(chain, expired):
    chain.ship(h="-- kind: history\n-- key: id\nfrom raw")
    chain.models(h="from raw")
    chain.run().unwrap()
    promote = chain.promote(overwrite=["h"]).unwrap().publish_id
    chain.ingest("raw", id=[3], v=[30])
    chain.run(refresh=True).unwrap()
    if expired:
        expire_unreferenced(chain.table("h"))
    assert ("cannot bring it back" in said(chain.rollback(publish=promote, dry_run=True))) == expired
