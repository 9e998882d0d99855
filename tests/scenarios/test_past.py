"""`runs`, the log's causes, `diff --publish` and `query --as-of`."""

import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from reble_engine.cli import main
from reble_engine.contract.errors import Outcome
from reble_engine.report.past import why
from tests.support.commits import compact
from tests.support.git import git

pytestmark = pytest.mark.slow

DAY = 86_400
DOUBLED = "-- key: id\nselect id, v * 2 as v from raw"


def whys(ws, model):
    """The newest first."""
    return [why(it.table, it.causes, it.publish_id) for it in ws.log(model=model).unwrap().entries]


def last_id(ws):
    return ws.log().unwrap().entries[0].publish_id


def refresh(ws, **rows):
    if rows:
        ws.ingest("raw", **rows)
    ws.run(refresh=True).unwrap()
    return last_id(ws)


def now():
    time.sleep(0.002)
    moment = datetime.now(UTC).isoformat()
    time.sleep(0.002)
    return moment


def total(ws, table, as_of):
    return ws.query(sql=f"select sum(v)::int from {table}", as_of=as_of).unwrap().rows[0][0]


def counts(diff):
    return {it.table: (it.added, it.removed, it.changed) for it in diff.tables}


def test_the_log_names_what_lies_behind_each_version_with_or_without_the_store(chain):
    chain.ship(c="select sum(v)::int as v from b")
    refresh(chain, id=[3], v=[30])
    edit = chain.ship(a=DOUBLED).publish_id
    chain.rollback().unwrap()
    chain.ingest("c", v=[0])
    assert "Another tool has written to shop.c" in chain.log(model="c").warnings[0]
    chain.run(refresh=True, overwrite=["c"]).unwrap()
    chain.run(refresh=True, force=True).unwrap()
    expected = [
        "built again from the same SQL and inputs",
        "another tool wrote to it",
        f"a rollback, undoing {edit}",
        "an upstream edit to shop.a (models/a.sql)",
        "new rows in shop.raw",
        "a new model",
    ]
    assert whys(chain, "c") == expected
    chain.forget_state()
    assert whys(chain, "c") == expected
    assert "its own edit (models/a.sql)" in whys(chain, "a")
    assert chain.runs().unwrap().runs == ()


def test_macros_params_and_the_clock_are_causes(ws):
    ws.ingest("raw", id=[1], v=[10])
    ws.write("macros/m.sql", "create macro more(x) as x + 1;")
    ws.configure(params={"floor": 0})
    ws.ship(a="select more(v) as v, now() as t from raw where v > $floor", b="select * from a")
    ws.write("macros/m.sql", "create macro more(x) as x + 2;")
    ws.ship()
    refresh(ws)
    ws.run(refresh=True, params={"floor": 1}).unwrap()
    params, clock, macro, _ = whys(ws, "b")
    assert params == "other params of shop.a (floor); shop.a reads the clock"
    assert clock == "shop.a reads the clock"
    assert macro.startswith("an upstream edit to shop.a (macros/m.sql)")


def test_a_reused_version_does_not_differ_and_is_no_cause_downstream(chain):
    chain.configure(incremental="always")
    chain.ingest("other", w=[1])
    chain.ship(c="select id, v, w from b, other")
    chain.models(a="-- key: id\n-- not_null: v\nselect id, v from raw")
    chain.ingest("other", w=[2])
    assert chain.run(repin=True).unwrap().results[0].strategy == "reused"
    chain.promote().unwrap()
    assert whys(chain, "a")[0] == "the same rows as before; its own edit (models/a.sql)"
    assert whys(chain, "b")[0] == "the same rows as before"
    assert whys(chain, "c")[0] == "new rows in shop.other"


def test_a_version_reused_from_the_branch_still_differs_from_production(chain):
    chain.configure(incremental="always")
    chain.models(a=DOUBLED)
    chain.run().unwrap()
    chain.models(a="-- not_null: v\n" + DOUBLED)
    assert chain.run().unwrap().results[0].strategy == "reused"
    chain.promote().unwrap()
    assert whys(chain, "b")[0] == "an upstream edit to shop.a (models/a.sql)"


def test_the_log_credits_only_a_commit_that_holds_the_sql(chain, tmp_path):
    def credits(ws):
        return [(it.commit, it.uncommitted) for it in ws.log(model="a").unwrap().entries[:-1]]

    chain.commit(a="select id, v + 5 as v from raw")
    first = git(chain.root, "rev-parse", "HEAD")
    chain.ship()
    chain.ship(a=DOUBLED)
    refresh(chain, id=[3], v=[30])
    assert credits(chain) == [(None, True), (None, True), (first, False)]
    assert credits(chain.clone(tmp_path / "no git")) == credits(chain)
    chain.commit()
    late = git(chain.root, "rev-parse", "HEAD")
    chain.commit(a="select id, 0 as v from raw")
    assert credits(chain) == [(late, False), (late, False), (first, False)]


def test_the_approver_is_kept_with_the_review(chain):
    chain.models(a=DOUBLED)
    review = chain.run().unwrap().review_id
    assert chain.promote(approved_by="an approver").outcome is Outcome.CONFIG
    publish = chain.promote(expect=review, approved_by="an approver").unwrap().publish_id
    chain.forget_state()
    assert [it.approved_by for it in chain.log(model="b").unwrap().entries] == ["an approver", None]
    assert chain.diff(publish=publish).unwrap().publish.approved_by == "an approver"


def test_runs_say_why_each_model_was_built_and_what_held_it_back(chain):
    chain.ship(a="-- key: id\n-- check: v > 0\nselect id, v from raw")
    chain.ingest("raw", id=[3], v=[-1])
    failed = chain.run(refresh=True)
    chain.run(refresh=True, dry_run=True)
    night, edit = chain.runs().unwrap().runs[:2]
    assert (night.run_id, night.verb, night.outcome) == (failed.data.run_id, "refresh", "check_failed")
    assert [(it.model, it.status, it.held_by, why(it.table, it.causes)) for it in night.results] == [
        ("a", "error", (), "new rows in shop.raw"),
        ("b", "skipped", ("a",), "its input shop.a moved; new rows in shop.raw"),
    ]
    assert [(it.rows, why(it.table, it.causes)) for it in edit.results] == [
        (2, "its own edit (models/a.sql)"),
        (2, "its input shop.a moved; an upstream edit to shop.a (models/a.sql)"),
    ]
    assert chain.runs(run_id=edit.run_id).unwrap().runs == (edit,)
    assert chain.runs(run_id="%").outcome is Outcome.CONFIG


def test_a_run_that_fails_early_and_the_rebuilds_of_a_promote_and_a_rollback_are_runs(chain):
    chain.models(a="select * from nowhere")
    assert chain.run().outcome is Outcome.LINEAGE
    chain.models(a=DOUBLED)
    chain.run().unwrap()
    chain.ingest("raw", id=[3], v=[30])
    promoted = chain.promote().unwrap().publish_id
    refresh(chain, id=[4], v=[40])
    chain.rollback(publish=promoted).unwrap()
    runs = chain.runs(limit=5).unwrap().runs
    assert [(it.verb, it.outcome, it.results[0].rows) for it in runs] == [
        ("rollback", "ok", 4),
        ("refresh", "ok", 4),
        ("promote", "ok", 3),
        ("run", "ok", 2),
        ("run", "lineage", None),
    ]
    assert (runs[2].publish_id, runs[4].results[0].status) == (promoted, "error")


def test_a_past_review_is_the_one_that_was_shown(chain):
    first = last_id(chain)
    chain.models(a=DOUBLED)
    chain.run().unwrap()
    shown = chain.diff().unwrap()
    edit = chain.promote().unwrap().publish_id
    chain.rollback().unwrap()
    undo, night = last_id(chain), refresh(chain, id=[3], v=[30])
    chain.ship(a="-- key: n\nselect id as n, v from raw", b="select n from a")
    chain.forget_state()
    past = chain.diff(publish=edit).unwrap()
    for field in (
        "table",
        "samples",
        "edited",
        "sql_before",
        "sql_after",
        "key_columns",
        "snapshot",
        "checks",
    ):
        assert [getattr(it, field) for it in past.tables] == [getattr(it, field) for it in shown.tables]
    assert (past.authoritative, past.review_id) == (False, None)
    back = chain.diff(publish=undo).unwrap()
    assert counts(back) == {"shop.a": (0, 0, 2), "shop.b": (0, 0, 2)}
    assert (back.tables[0].sql_before, back.publish.undoes) == (DOUBLED, edit)
    assert counts(chain.diff(publish=night).unwrap()) == {"shop.a": (1, 0, 0), "shop.b": (1, 0, 0)}
    assert chain.diff(publish=night, tables=["raw"]).unwrap().tables[0].samples.added == ({"id": 3, "v": 30},)
    assert [it.is_new for it in chain.diff(publish=first).unwrap().tables] == [True, True]
    assert chain.diff(publish=edit, tables=["raw"]).outcome is Outcome.CONFIG


def test_the_rollback_of_a_new_model_removes_its_rows(chain):
    chain.ship(c="select id from a")
    chain.rollback().unwrap()
    assert counts(chain.diff(publish=last_id(chain)).unwrap()) == {"shop.c": (0, 2, 0)}


def test_as_of_reads_models_and_sources_as_they_were(chain):
    first = last_id(chain)
    chain.ingest("raw", id=[3], v=[30])
    before_edit = now()
    chain.configure(branching={"source_drift": False})
    edit = chain.ship(a=DOUBLED).publish_id
    lone = chain.ship(c="select 1 as v").publish_id
    night = refresh(chain, id=[4], v=[40])
    after_night = now()
    chain.ingest("b", id=[9], v=[1000])
    after_foreign_write = now()
    chain.run(refresh=True, overwrite=["b"]).unwrap()
    chain.forget_state()
    moments = (first, before_edit, edit, lone, night, after_night, after_foreign_write)
    assert [(total(chain, "raw", it), total(chain, "b", it)) for it in moments] == [
        (30, 32),
        (60, 32),
        (30, 62),
        (30, 62),
        (100, 204),
        (100, 204),
        (100, 1204),
    ]
    for table, as_of, words in (
        ("c", edit, "was not in production"),
        ("raw", "2020-01-01", "had no snapshot yet"),
        ("a", "2999-01-01", "in the future"),
        ("a", "yesterday", "takes a publish id"),
        ("a", "0" * 12, "No table remembers"),
    ):
        assert words in chain.query(sql=f"select * from {table}", as_of=as_of).errors[0]


@pytest.mark.parametrize("has_store", [True, False])
def test_past_the_retention_both_say_so(chain, has_store):
    first = last_id(chain)
    old, then = refresh(chain, id=[3], v=[30]), now()
    last = refresh(chain, id=[4], v=[40])
    recent = now()
    chain.ahead = 60 * DAY
    refresh(chain, id=[5], v=[50])
    chain.gc().unwrap()
    if not has_store:
        chain.forget_state()
    asked = [chain.diff(publish=it) for it in (first, old, last)]
    asked += [chain.query(sql="select * from b", as_of=it) for it in (first, old, then)]
    for result in asked:
        assert (result.outcome, result.data) == (Outcome.CONFIG, None)
        assert "past the retention" in result.errors[0]
    assert total(chain, "b", recent) == 104
    assert whys(chain, "b")[0] == "new rows in shop.raw"


def test_a_gap_in_a_sources_history_is_not_filled_with_a_neighbour(chain):
    chain.ingest("raw", id=[3], v=[30])
    middle, then = chain.refs("raw")["main"], now()
    chain.ingest("raw", id=[4], v=[40])
    chain.table("raw").maintenance.expire_snapshots().by_id(middle).commit()
    assert "past the retention" in chain.query(sql="select * from raw", as_of=then).errors[0]
    assert total(chain, "raw", now()) == 100


def test_a_renamed_model_is_compared_with_its_former_table_as_that_was(chain):
    (chain.root / "models/b.sql").unlink()
    renamed = chain.ship(c="-- key: id\n-- renamed_from: b\nselect id, v + id as v from a").publish_id
    chain.ingest("b", id=[9], v=[90])
    (table,) = chain.diff(publish=renamed).unwrap().tables
    assert (table.renamed_from, table.removed, table.changed, table.unchanged) == ("shop.b", 0, 1, 1)


def test_a_table_that_keeps_history_in_another_namespace(chain):
    first = chain.ship(h="-- namespace: marts\n-- kind: history\n-- key: id\nselect id, v from a").publish_id
    night = refresh(chain, id=[3], v=[30])
    assert whys(chain, "h")[0] == "new rows in shop.raw"
    assert counts(chain.diff(publish=night, tables=["h"]).unwrap()) == {"marts.h": (1, 0, 0)}
    assert (total(chain, "h", first), total(chain, "h", night)) == (30, 60)


def test_a_failure_that_was_accepted_is_shown_as_such(chain):
    chain.write("checks/few.sql", "from b where id = 3")
    chain.ship(a="-- key: id\n-- check: v > 0\nselect id, v from raw")
    chain.ingest("raw", id=[3], v=[-1])
    chain.run(refresh=True, accept=["check: v > 0", "checks/few.sql"], reason="a refund").unwrap()
    (own,), (across,) = (it.checks for it in chain.diff(publish=last_id(chain)).unwrap().tables)
    assert (own.passed, own.accepted, own.failing_rows) == (False, True, 1)
    assert (across.check, across.passed, across.accepted) == ("checks/few.sql", False, True)


def test_a_source_that_no_model_reads_now_is_still_in_the_publishes_that_read_it(chain):
    chain.ingest("ext.old", v=[1])
    chain.ship(c="select v from ext.old")
    chain.ingest("ext.old", v=[2])
    night = refresh(chain)
    chain.ship(c="select 5 as v")
    past = chain.diff(publish=night, tables=["ext.old"]).unwrap()
    assert (past.new_rows_from, counts(past)) == (("ext.old",), {"ext.old": (1, 0, 0)})
    chain.catalog.drop_table("ext.old")
    assert chain.diff(publish=night).unwrap().new_rows_from == ("ext.old",)
    assert "dropped or replaced" in chain.diff(publish=night, tables=["ext.old"]).errors[0]
    chain.ingest("ext.old", v=[7])
    assert "dropped or replaced" in chain.diff(publish=night, tables=["ext.old"]).errors[0]
    assert "dropped and made again" in chain.query(sql="from ext.old", as_of=night).errors[0]


def test_gc_keeps_the_causes_that_the_log_showed_without_the_store(chain):
    chain.ingest("ext.old", v=[1])
    chain.ship(c="select v from ext.old")
    chain.ingest("ext.old", v=[2])
    refresh(chain, id=[3], v=[30])
    chain.ship(c="select 5 as v")
    chain.forget_state()
    shown = whys(chain, "b"), whys(chain, "c")
    assert (shown[0][0], shown[1][1]) == ("new rows in shop.raw", "new rows in ext.old")
    chain.ahead = 60 * DAY
    refresh(chain, id=[4], v=[40])
    assert chain.gc().unwrap().expired_snapshots
    assert (whys(chain, "b")[1:], whys(chain, "c")) == shown


def test_gc_keeps_no_guess_about_a_source_that_it_cannot_read(chain):
    chain.ingest("ext.old", v=[1])
    chain.ship(c="select v from ext.old union all select v from raw")
    compact(chain.table("ext.old"))
    refresh(chain, id=[3], v=[30])
    chain.ship(c="select 5 as v")
    chain.forget_state()
    Path(chain.table("ext.old").metadata_location.removeprefix("file://")).unlink()
    chain.ahead = 60 * DAY
    chain.gc().unwrap()
    assert whys(chain, "c")[1] == "new rows in shop.raw"


def test_gc_keeps_the_causes_of_a_refresh_that_was_undone(chain):
    chain.rollback(publish=refresh(chain, id=[3], v=[30])).unwrap()
    chain.forget_state()
    chain.ahead = 60 * DAY
    chain.gc().unwrap()
    assert whys(chain, "a")[1] == "new rows in shop.raw"


def test_a_dropped_table_keeps_its_causes_without_the_store(chain):
    refresh(chain, id=[3], v=[30])
    (chain.root / "models/b.sql").unlink()
    chain.forget_state()
    shown = whys(chain, "b")
    chain.drop(model="b").unwrap()
    kept = [it for it in chain.log().unwrap().entries if it.table == "shop.b" and it.verb != "drop"]
    assert [why(it.table, it.causes, it.publish_id) for it in kept] == shown
    assert shown[0] == "new rows in shop.raw"


@pytest.mark.parametrize("flag", ["change_set", "branch"])
def test_the_past_is_productions_so_naming_a_change_set_is_refused(chain, flag):
    publish, named = last_id(chain), {flag: "fix"}
    for result in (chain.diff(publish=publish, **named), chain.query(sql="from a", as_of=publish, **named)):
        assert result.outcome is Outcome.CONFIG
        assert "--change-set" in result.errors[0]


def test_a_publish_to_another_base_ref_does_not_pass_for_productions(chain, capsys):
    chain.configure(profiles={"staging": {"warehouse": {"default_base": "staging"}}})
    staging = chain.reble(profile="staging")
    chain.models(a=DOUBLED)
    staging.run().unwrap()
    edit = staging.promote().unwrap().publish_id
    chain.forget_state()
    newest, first = chain.log(model="b").unwrap().entries
    assert (newest.base_ref, newest.causes[0].publish_id, first.base_ref) == ("staging", edit, "main")
    for command in (["log"], ["diff", "--publish", edit]):
        assert main([*command, "--config", str(chain.root / "reble.yml")]) == 0
        assert capsys.readouterr().out.count("on the base ref staging") == 1


@pytest.mark.parametrize("line", ["-- not_null: v\n", "-- key: v\n"])
def test_an_edit_to_a_header_is_named_beside_one_to_a_macro_and_a_comment_is_not(chain, line):
    for step, header in enumerate(("", line, f"{line}-- a remark\n")):
        chain.write("macros/m.sql", f"create macro more(x) as x + {step};")
        chain.ship(c=f"{header}select more(v) as v from a")
    assert whys(chain, "c")[:2] == [
        "its own edit (macros/m.sql)",
        "its own edit (models/c.sql, macros/m.sql)",
    ]
