"""Tables that other tools and other projects write, rename and damage."""

from pathlib import Path

import pytest
from pyiceberg.types import StringType

from tests.support.commits import compact, expire_unreferenced, intercept, once
from tests.support.results import ran, said
from tests.support.workspace import Workspace

DOUBLED = "-- key: id\nselect id, v * 2 as v from raw"


def test_a_new_model_takes_another_tools_table_only_when_told_to(ws):
    ws.ingest("a", id=[99])
    ws.models(a="select 1::bigint as id", b="select 2 as id")
    assert "--overwrite shop.a" in said(ws.run())
    assert [it.overwrites for it in ws.diff().unwrap().tables] == ["rows", None]
    assert ws.promote().exit_code == ws.promote(overwrite=["b"]).exit_code == 4
    assert ws.promote(overwrite=["aa"]).exit_code == 2
    assert (ws.rows("a"), ws.rows("b")) == ([(99,)], [])
    ws.promote(overwrite=["shop.a"]).unwrap()
    assert ws.rows("a") == [(1,)]


def append(ws):
    ws.ingest("a", id=[99], v=[0])


def delete(ws):
    ws.table("a").delete("id = 1")


def move_back(ws):
    ws.table("a").manage_snapshots().rollback_to_snapshot(ws.table("a").snapshots()[0].snapshot_id).commit()


def add_column(ws):
    ws.table("a").update_schema().add_column("note", StringType()).commit()


def append_and_hide(ws):
    append(ws)
    compact(ws.table("a"))
    expire_unreferenced(ws.table("a"))


def update_and_hide(ws):
    """As many rows as before, so only the table's earlier metadata files show the write."""
    delete(ws)
    append(ws)
    maintain(ws)


def update_and_hide_for_good(ws):
    update_and_hide(ws)
    for entry in ws.table("a").metadata.metadata_log:
        Path(entry.metadata_file.removeprefix("file://")).unlink()


@pytest.mark.slow
@pytest.mark.parametrize(
    "write",
    [append, delete, move_back, add_column, append_and_hide, update_and_hide, update_and_hide_for_good],
)
def test_another_tools_write_holds_back_its_table_and_readers_until_overwrite(chain, write):
    chain.ship(c="from raw")
    write(chain)
    theirs = chain.refs("a")["main"], chain.arrow("a")
    chain.ingest("raw", id=[3], v=[30])
    night = chain.run(refresh=True)
    assert (night.exit_code, list(night.data.published)) == (4, ["shop.c"])
    assert "--overwrite shop.a" in said(night)
    assert {it.model: it.held_by for it in night.data.results}["b"] == ("a",)
    assert (chain.refs("a")["main"], chain.arrow("a")) == theirs

    chain.run(refresh=True, overwrite=["a"]).unwrap()
    assert chain.rows("b") == [(1, 11), (2, 21), (3, 31)]
    assert chain.log(model="a").unwrap().entries[0].overwrote == theirs[0]


@pytest.mark.slow
@pytest.mark.parametrize("upkeep", [lambda ws: None, lambda ws: maintain(ws)], ids=["as_is", "maintained"])
@pytest.mark.parametrize("write", [append, add_column])
def test_what_a_rollback_gave_back_to_another_tool_is_theirs_again(chain, write, upkeep):
    chain.ingest("raw", id=[3], v=[30])
    chain.run(refresh=True).unwrap()
    earlier = chain.log().unwrap().entries[0].publish_id
    write(chain)
    theirs = chain.arrow("a")
    chain.ingest("raw", id=[4], v=[40])
    chain.run(refresh=True, overwrite=["a"]).unwrap()
    chain.rollback(publish=chain.log().unwrap().entries[0].publish_id).unwrap()
    upkeep(chain)
    assert chain.run(refresh=True).exit_code == chain.rollback(publish=earlier).exit_code == 4
    assert chain.arrow("a").sort_by("id") == theirs.sort_by("id")
    chain.run(refresh=True, overwrite=["a"]).unwrap()
    assert len(chain.rows("a")) == 4


def comment(ws):
    ws.table("a").update_schema().update_column("v", doc="In cents.").commit()


def maintain(ws):
    for _ in range(2):
        compact(ws.table("a"))
        expire_unreferenced(ws.table("a"))


@pytest.mark.slow
@pytest.mark.parametrize("upkeep", [comment, maintain])
def test_upkeep_is_no_write(chain, upkeep):
    upkeep(chain)
    chain.ship(a="select id, v, 1 as more from raw")
    upkeep(chain)
    chain.ingest("raw", id=[3], v=[30])
    chain.run(refresh=True).unwrap()
    assert len(chain.rows("b")) == 3


def commit_often(ws):
    """Until the metadata files from before are gone."""
    for number in range(21):
        ws.table("a").transaction().set_properties(number=str(number)).commit_transaction()


@pytest.mark.slow
@pytest.mark.parametrize("model", ["a", "b"], ids=["by_a_build", "by_a_pin"])
def test_upkeep_that_was_once_looked_up_stays_no_write(chain, model):
    maintain(chain)
    chain.run(models=[model], force=True, change_set="trial").unwrap()
    commit_often(chain)
    maintain(chain)
    chain.ingest("raw", id=[3], v=[30])
    chain.run(refresh=True).unwrap()
    assert len(chain.rows("b")) == 3


@pytest.mark.slow
def test_upkeep_that_cannot_be_looked_up_holds_a_model_though_it_has_no_file(chain):
    maintain(chain)
    commit_often(chain)
    (chain.root / "models/a.sql").unlink()
    chain.ingest("raw", id=[3], v=[30])
    night = chain.run(refresh=True)
    assert (night.exit_code, "may have written" in said(night)) == (4, True)
    assert "may have written" in said(chain.log())
    chain.run(refresh=True, overwrite=["a"]).unwrap()
    assert len(chain.rows("b")) == 3


@pytest.mark.slow
def test_a_table_that_was_handed_over_stays_a_source_through_its_new_owners_upkeep(chain):
    (chain.root / "models/a.sql").unlink()
    update_and_hide(chain)
    chain.run(refresh=True).unwrap()
    assert chain.rows("b") == [(2, 21), (99, 1)]


@pytest.mark.slow
def test_a_table_that_was_renamed_after_the_run_is_left_alone(chain):
    chain.models(a=DOUBLED)
    review = chain.run().unwrap().review_id
    chain.catalog.rename_table("shop.b", "shop.b_backup")
    backup = chain.table("b_backup").metadata_location
    assert chain.promote().exit_code == chain.promote(expect=review).exit_code == 4
    chain.ship(c="from b_backup")
    chain.ingest("raw", id=[3], v=[30])
    chain.run(refresh=True).unwrap()
    assert chain.rows("b") == [(1, 21), (2, 41), (3, 61)]
    assert chain.rows("b_backup") == chain.rows("c") == [(1, 11), (2, 21)]
    assert backup in [it.metadata_file for it in chain.table("b_backup").metadata.metadata_log]


def test_a_rollback_leaves_a_renamed_table_alone(chain):
    chain.ship(a=DOUBLED)
    chain.catalog.rename_table("shop.b", "shop.b_backup")
    chain.rollback().unwrap()
    assert chain.rows("b_backup") == [(1, 21), (2, 41)]


@pytest.mark.slow
def test_another_projects_model_is_a_source(chain, tmp_path):
    warehouse = {**chain.settings["warehouse"], "namespace": "finance"}
    second = Workspace(tmp_path / "finance", warehouse["catalog"], warehouse=warehouse)
    second.ship(total="select sum(v)::int as total from shop.a")
    chain.ingest("raw", id=[3], v=[30])
    assert ran(second.run(refresh=True)) == []
    assert chain.rows("a") == [(1, 10), (2, 20)]
    chain.run(refresh=True).unwrap()
    assert ran(second.run(refresh=True)) == ["total"]
    assert second.rows("total") == [(60,)]


def files_of(ws, name, ref):
    table = ws.table(name)
    snapshot = table.snapshot_by_name(ref)
    found = {
        "data": next(iter(table.scan(snapshot_id=snapshot.snapshot_id).plan_files())).file.file_path,
        "manifest": snapshot.manifests(table.io)[0].manifest_path,
        "list": snapshot.manifest_list,
    }
    return {kind: Path(uri.removeprefix("file://")) for kind, uri in found.items()}


def cut(file):
    file.write_bytes(file.read_bytes()[:-20])


@pytest.mark.slow
@pytest.mark.parametrize("harm", [Path.unlink, cut])
@pytest.mark.parametrize("kind", ["data", "manifest", "list"])
def test_a_branch_whose_files_are_damaged_is_not_published(chain, harm, kind):
    chain.models(a=DOUBLED)
    chain.run().unwrap()
    file = files_of(chain, "b", "local")[kind]
    harm(file)
    refused = chain.promote()
    assert (refused.exit_code, file.name in said(refused)) == (4, True)
    assert (chain.rows("a"), chain.rows("b")) == ([(1, 10), (2, 20)], [(1, 11), (2, 21)])
    assert ran(chain.run()) == ["b"]
    chain.promote().unwrap()
    assert chain.rows("b") == [(1, 21), (2, 41)]


def test_a_refresh_builds_again_what_was_damaged(chain):
    chain.ingest("raw", id=[3], v=[30])
    chain.run(refresh=True, no_publish=True).unwrap()
    files_of(chain, "b", "local__refresh")["data"].unlink()
    assert ran(chain.run(refresh=True)) == ["b"]
    assert len(chain.rows("b")) == 3


def test_a_rollback_does_not_go_back_to_files_that_are_gone(chain):
    old = files_of(chain, "a", "main")["data"]
    chain.ship(a=DOUBLED)
    old.unlink()
    assert chain.rollback().exit_code == 4
    assert chain.rows("b") == [(1, 21), (2, 41)]


@pytest.mark.slow
@pytest.mark.parametrize("when", ["before", "during"])
def test_the_new_heads_parent_is_the_old_head_though_main_was_compacted(chain, either_catalog, when):
    chain.models(a=DOUBLED)
    review, heads = chain.run().unwrap().review_id, []

    def maintenance():
        compact(chain.table("a"))
        heads.append(chain.table("a").current_snapshot())

    if when == "before":
        maintenance()
    with intercept(before=once(lambda it: when == "during" and it.publishes, maintenance)):
        published = chain.promote(expect=review).unwrap().results["shop.a"].snapshot
    head = chain.table("a").current_snapshot()
    assert (head.snapshot_id, head.parent_snapshot_id) == (published, heads[0].snapshot_id)
    assert head.sequence_number > heads[0].sequence_number
    assert (head.summary["deleted-records"], head.summary["added-records"]) == ("2", "2")
    assert not chain.leftovers("a", "b")
    assert ran(chain.run(refresh=True)) == []

    chain.ahead = 8 * 86_400
    chain.gc().unwrap()
    assert chain.rows("a") == [(1, 20), (2, 40)]
