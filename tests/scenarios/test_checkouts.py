"""Whose SQL a promote publishes: several checkouts, old copies, reverts, and what git knows of them."""

import pytest

from tests.support.results import ran, said

pytestmark = pytest.mark.slow

OLD, DOUBLED, TRIPLED = (f"-- key: id\nselect id, v{it} as v from raw" for it in ("", " * 2", " * 3"))
PYTHON = """# params: {k: K}
import pyarrow.parquet

def build(inputs, output, k):
    pyarrow.parquet.write_table(pyarrow.table({"k": [k]}), f"{output}/rows.parquet")
"""


@pytest.fixture
def tracked(ws):
    """In production and in git: `raw`, and a model `a` that reads it."""
    ws.ingest("raw", id=[1], v=[10])
    ws.commit(a=OLD)
    ws.ship()
    return ws


@pytest.fixture
def colleague(tracked, tmp_path):
    other = tracked.git_clone(tmp_path / "colleague")
    other.environ["REBLE_CHANGE_SET"] = "theirs"
    return other


def test_a_colleagues_draft_on_the_same_change_set_is_not_published(chain, tmp_path):
    second = chain.clone(tmp_path / "second")
    chain.models(a=DOUBLED)
    mine = chain.run().unwrap()
    second.models(a=TRIPLED)
    second.run().unwrap()
    refused = [chain.promote(), chain.promote(expect=mine.review_id), chain.promote(expect_code=mine.code_id)]
    assert [it.exit_code for it in refused] == [4, 4, 4]
    assert chain.rows("a") == [(1, 10), (2, 20)]

    chain.promote(expect=second.diff().unwrap().review_id).unwrap()
    assert chain.rows("a") == [(1, 30), (2, 60)]


def test_a_draft_of_a_model_that_this_checkout_lacks_or_never_edited_is_not_published(chain, tmp_path):
    second = chain.clone(tmp_path / "second")
    for draft in ({"c": "from a"}, {"b": "select id from a"}):
        second.models(**draft)
        second.run().unwrap()
        assert chain.promote().exit_code == 4
    assert (chain.rows("b"), chain.rows("c")) == ([(1, 11), (2, 21)], [])


@pytest.mark.parametrize("edit", [DOUBLED, "selec"])
@pytest.mark.parametrize("something_built", [True, False])
def test_an_edit_that_was_never_run_stops_a_promote(chain, edit, something_built):
    if something_built:
        chain.models(c="from raw")
        chain.run().unwrap()
    chain.models(a=edit)
    refused = chain.promote()
    assert (refused.exit_code, "Edited but not built: a" in said(refused)) == (4, True)


def test_a_code_id_tells_two_runs_params_apart_and_survives_a_rebuild(chain):
    chain.models(b="select id from raw where id <= $upto")
    first, second = (chain.run(params={"upto": it}).unwrap().code_id for it in (1, 3))
    assert chain.promote(expect_code=first).exit_code == 4
    chain.ingest("raw", id=[3], v=[30])
    assert chain.promote(expect_code=second).unwrap().rebuilt
    assert chain.rows("b") == [(1,), (2,), (3,)]
    assert chain.promote(expect_code=second).ok


def test_each_task_of_one_build_gives_the_code_id_of_the_whole(chain):
    chain.models(a=DOUBLED, c="select $n as n")
    ids = {chain.run(only=[name], params={"n": 1}, run_key="k").unwrap().code_id for name in "abc"}
    assert ids == {chain.diff().unwrap().code_id}


@pytest.mark.parametrize("theirs", [{"params": {"k": 999}}, {"logical_date": "2031-01-01"}])
def test_a_colleagues_params_on_the_same_change_set_are_not_published(chain, tmp_path, theirs):
    chain.models(c='-- params: {k: 2, day: "{{ ds }}"}\nselect $k as k, $day as day')
    second, mine = chain.clone(tmp_path / "second"), {"logical_date": "2026-06-01"}
    chain.run(**mine).unwrap()
    second.run(**mine | theirs).unwrap()
    assert "its own values for" in said(chain.promote())
    chain.run(**mine).unwrap()
    chain.promote().unwrap()
    assert chain.rows("c") == [(2, "2026-06-01")]


def test_the_code_id_of_a_partial_run_promotes_that_part(chain):
    chain.models(a=DOUBLED, c="from raw")
    chain.promote(expect_code=chain.run(models=["a"]).unwrap().code_id).unwrap()
    assert (chain.rows("a"), chain.exists("c")) == ([(1, 20), (2, 40)], False)


def test_someone_who_never_commits_can_go_on_editing(tracked):
    tracked.ship(a=DOUBLED)
    tracked.git("checkout", "-b", "further")
    tracked.ship(a=TRIPLED)
    assert tracked.rows("a") == [(1, 30)]


def test_a_checkout_keeps_its_own_params_through_later_runs_and_a_merge(tracked):
    tracked.git("checkout", "-b", "feature")
    tracked.commit(a="-- params: {k: 1}\nselect id, v * $k as v from raw")
    tracked.run(params={"k": 5}).unwrap()
    tracked.commit(b="from a")
    assert ran(tracked.run()) == ["b"]
    tracked.git("checkout", "trunk")
    tracked.git("merge", "feature")
    tracked.promote(change_set="feature").unwrap()
    assert tracked.rows("b") == [(1, 50)]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("m.sql", "-- params: {k: K}\nselect $k as k"),
        ("m.py", PYTHON),
    ],
)
def test_a_revert_of_a_header_param_ships_from_a_fresh_clone(tracked, tmp_path, file, text):
    for number, k in enumerate("121"):
        tracked.write(f"models/{file}", text.replace("K", k))
        tracked.commit()
        tracked.git_clone(tmp_path / str(number)).ship()
        assert tracked.rows("m") == [(int(k),)]


def test_a_csv_file_that_git_stores_through_a_filter_can_be_edited_from_a_clone(tracked, tmp_path):
    tracked.write("models/.gitattributes", "*.csv filter=upper\n")
    tracked.git("config", "filter.upper.clean", "tr a-z A-Z")
    tracked.write("models/r.csv", "id\n1\n")
    tracked.commit()
    tracked.ship()
    clone = tracked.git_clone(tmp_path / "clone")
    clone.write("models/r.csv", "id\n1\n2\n")
    clone.commit()
    clone.ship()
    assert clone.rows("r") == [(1,), (2,)]
    tracked.run()
    tracked.promote()
    assert clone.rows("r") == [(1,), (2,)], "the checkout that is behind must not take it back"
    tracked.write("models/r.csv", "id\n1\n3\n")
    tracked.run().unwrap()
    assert tracked.promote().exit_code == 4


@pytest.mark.parametrize("what", ["sql", "python", "setting"])
def test_an_edit_on_another_git_branch_of_the_same_folder_does_not_undo_the_first(tracked, what):
    def edit(k):
        tracked.write("models/m.py", PYTHON.replace("[k]", f"[k * {k}]").replace("K", "1"))

    if what == "python":
        edit(1)
        tracked.commit()
        tracked.ship()
    tracked.git("checkout", "-b", "first")
    if what == "setting":
        tracked.configure(engines={"duckdb": {"settings": {"integer_division": "true"}}})
    else:
        edit(2) if what == "python" else tracked.models(a=DOUBLED)
    tracked.ship()
    tracked.commit()
    tracked.git("update-ref", "refs/remotes/origin/trunk", "first")
    tracked.git("checkout", "-b", "second", "trunk")
    tracked.git("branch", "--delete", "--force", "first")
    edit(3) if what == "python" else tracked.models(a=TRIPLED)
    tracked.run().unwrap()
    assert tracked.promote().exit_code == 4


@pytest.mark.parametrize("pulled", [False, True])
@pytest.mark.parametrize("what", ["setting", "csv"])
def test_a_change_that_was_run_before_it_was_committed_must_be_pulled(tracked, tmp_path, what, pulled):
    tracked.write("models/r.csv", "id\n1\n")
    tracked.commit()
    tracked.ship()
    colleague = tracked.git_clone(tmp_path / "colleague")
    if what == "csv":
        colleague.write("models/r.csv", "id\n1\n2\n")
    else:
        colleague.configure(engines={"duckdb": {"settings": {"integer_division": "true"}}})
    colleague.ship()
    colleague.git("commit", "--all", "--message", "Change")
    if pulled:
        tracked.git("pull", str(colleague.root), "trunk")
    if what == "csv":
        tracked.write("models/r.csv", (tracked.root / "models/r.csv").read_text() + "3\n")
    else:
        tracked.models(a=TRIPLED)
    tracked.run().unwrap()
    assert tracked.promote().exit_code == (0 if pulled else 4)


@pytest.mark.parametrize("ran_before_committing", [False, True])
def test_an_edit_of_an_older_copy_does_not_undo_a_colleagues_change(
    tracked, colleague, ran_before_committing
):
    colleague.models(a=DOUBLED)
    if ran_before_committing:
        colleague.run().unwrap()
    colleague.commit()
    colleague.ship()
    assert ran(tracked.run()) == []
    tracked.commit(a=TRIPLED)
    run = tracked.run()
    assert "lacks a promoted change" in said(run)
    assert tracked.promote().exit_code == tracked.promote(expect=run.data.review_id).exit_code == 4
    assert tracked.rows("a") == [(1, 20)]

    tracked.git("pull", "--no-rebase", "--strategy=ours", "--no-edit", str(colleague.root), "trunk")
    tracked.ship()
    assert tracked.rows("a") == [(1, 30)]


def test_as_written_replaces_a_colleagues_change_and_the_review_says_so(tracked, colleague):
    colleague.commit(a=DOUBLED)
    colleague.ship()
    tracked.commit(a=TRIPLED)
    tracked.run().unwrap()
    assert tracked.diff().unwrap().tables[0].reverts
    tracked.run(as_written=True).unwrap()
    tracked.promote().unwrap()
    assert tracked.rows("a") == [(1, 30)]


def test_an_edit_of_an_older_copy_does_not_drop_a_colleagues_check(tracked, colleague):
    colleague.write("checks/small.sql", "from a where v > 100")
    colleague.commit()
    colleague.ship()
    tracked.commit(a=TRIPLED)
    tracked.run().unwrap()
    assert tracked.promote().exit_code == 4


@pytest.mark.parametrize(("then", "rows"), [(TRIPLED, [(1, 30)]), (OLD, [(1, 10)])])
def test_a_change_that_was_squashed_into_this_history_counts_as_taken_in(tracked, colleague, then, rows):
    colleague.commit(a=DOUBLED)
    colleague.ship()
    tracked.commit(a=f"-- Squashed.\n{DOUBLED}")
    tracked.commit(a=then)
    tracked.ship()
    assert tracked.rows("a") == rows


@pytest.mark.parametrize("history", ["none", "shallow"])
def test_a_revert_with_no_history_to_show_it_needs_as_written(tracked, tmp_path, history):
    tracked.commit(a=DOUBLED)
    tracked.ship()
    tracked.commit(a=OLD)
    image = (
        tracked.clone(tmp_path / "image")
        if history == "none"
        else tracked.git_clone(tmp_path / "image", "--depth=1")
    )
    refused = image.run()
    assert (refused.exit_code, image.promote().exit_code) == (4, 4)
    assert "--as-written" in said(refused)
    assert "update the checkout" in said(refused)

    assert ran(image.run(as_written=True)) == ["a"]
    assert image.diff().unwrap().tables[0].reverts
    image.promote().unwrap()
    assert image.rows("a") == [(1, 10)]


def test_a_check_file_that_git_shows_deleted_is_an_edit(tracked):
    check = tracked.write("checks/one.sql", "from a where v > 100")
    for change in (check.touch, check.unlink):
        change()
        tracked.commit()
        assert ran(tracked.run()) == ["a"]
        tracked.promote().unwrap()


def test_git_tells_a_revert_from_a_checkout_that_is_behind(tracked):
    tracked.commit(a=DOUBLED)
    tracked.ship()
    tracked.git("checkout", "-b", "old", "HEAD~")
    behind = tracked.run()
    assert (behind.exit_code, ran(behind), behind.branch.changeset) == (0, [], "old")
    assert "production ran earlier" in said(behind)

    tracked.git("checkout", "trunk")
    tracked.commit(a=OLD)
    tracked.ship()
    assert tracked.rows("a") == [(1, 10)]

    tracked.rollback().unwrap()
    tracked.ship()
    assert tracked.rows("a") == [(1, 20)], "a deploy of the same commit must not undo the rollback"


def change(ws, what, k):
    """Commit a version of `m` that gives `k`, where `what` is the kind of file that holds the number."""
    if what == "sql":
        ws.models(m=f"select {k} as k")
    elif what == "macro":
        ws.write("macros/k.sql", f"create macro k() as {k}")
        ws.models(m="select k() as k")
    elif what == "header":
        ws.models(m=f"-- params: {{k: {k}}}\nselect $k as k")
    elif what == "setting":
        ws.configure(params={"k": k})
        ws.models(m="select $k as k")
    elif what == "csv":
        ws.write("models/m.csv", f"k\n{k}\n")
    else:
        ws.write("models/_k.py", f"k = {k}\n")
        ws.write("models/m.py", PYTHON.replace("K", "0").replace("[k]", "[_k.k]") + "\nimport _k\n")
    ws.commit()


KINDS = ["sql", "macro", "header", "setting", "csv", "python"]


@pytest.mark.parametrize("what", KINDS)
def test_a_checkout_that_is_behind_a_revert_does_not_bring_back_what_was_reverted(tracked, tmp_path, what):
    for k in (1, 2):
        change(tracked, what, k)
        tracked.ship()
    behind = tracked.git_clone(tmp_path / "behind")
    for k in (5, 1):
        change(tracked, what, k)
        tracked.ship()
    assert ran(behind.run()) == []
    change(behind, what, 3)
    behind.run().unwrap()
    assert (behind.promote().exit_code, tracked.rows("m")) == (4, [(1,)])

    up_to_date = tracked.git_clone(tmp_path / "up_to_date")
    for k in (2, 4):
        change(up_to_date, what, k)
        up_to_date.ship()
        assert tracked.rows("m") == [(k,)]


@pytest.mark.parametrize("how", ["squashed", "committed_later"])
def test_a_revert_counts_as_taken_in_whichever_commit_brought_it(tracked, colleague, tmp_path, how):
    tracked.commit(a=DOUBLED)
    tracked.ship()
    colleague.git("pull", str(tracked.root), "trunk")
    reverter = tracked.git_clone(tmp_path / "reverter")
    reverter.commit(a=OLD) if how == "squashed" else reverter.models(a=OLD)
    reverter.ship()
    colleague.commit(a=TRIPLED)
    colleague.run().unwrap()
    assert colleague.promote().exit_code == 4

    tracked.commit(a=f"-- Reverted.\n{OLD}")
    tracked.commit(a=TRIPLED)
    tracked.ship()
    assert tracked.rows("a") == [(1, 30)]


@pytest.mark.parametrize("how", ["committed_later", "commented", "two_rollbacks", "new_model"])
def test_what_a_rollback_took_out_does_not_return_with_the_next_deploy(tracked, how):
    name, promotes = "n" if how == "new_model" else "a", []
    before = tracked.rows("a") if name == "a" else []
    for sql in (DOUBLED, TRIPLED) if how == "two_rollbacks" else (TRIPLED,):
        (tracked.models if how == "committed_later" else tracked.commit)(**{name: sql})
        promotes.append(tracked.ship().publish_id)
    for publish in reversed(promotes):
        tracked.rollback(publish=publish).unwrap()
    tracked.commit(**{name: f"-- Broken.\n{TRIPLED}" if how == "commented" else TRIPLED})
    tracked.commit(other="select 1 as id")
    deploy = tracked.run()
    assert (ran(deploy), "took out of production" in said(deploy)) == (["other"], True)
    tracked.promote().unwrap()
    assert tracked.rows(name) == before

    tracked.run(models=[name]).unwrap()
    tracked.promote().unwrap()
    assert tracked.rows(name) == [(1, 30)]


@pytest.mark.parametrize("what", KINDS)
def test_what_a_rollback_took_out_returns_only_once_git_has_reverted_and_restored_it(tracked, what):
    for k in (1, 2):
        change(tracked, what, k)
        tracked.ship()
    tracked.rollback().unwrap()
    check = tracked.write("checks/positive.sql", "from m where k < 0")
    tracked.ship()
    assert tracked.rows("m") == [(1,)]
    check.unlink()
    for k in (1, 2):
        change(tracked, what, k)
    tracked.ship()
    assert tracked.rows("m") == [(2,)]


def test_a_new_model_that_was_rolled_back_returns_once_git_has_deleted_and_restored_it(tracked):
    tracked.commit(m="select 1 as k")
    tracked.ship()
    tracked.rollback().unwrap()
    for _ in range(2):
        tracked.git("revert", "--no-edit", "HEAD")
    tracked.ship()
    assert tracked.rows("m") == [(1,)]


@pytest.mark.parametrize(("what", "k"), [("sql", 1), ("header", 5)], ids=["older_sql", "mended_param"])
def test_any_other_edit_after_a_rollback_ships(tracked, what, k):
    for version in (("sql", 1), ("sql", 2), ("header", 999)):
        change(tracked, *version)
        tracked.ship()
    tracked.rollback().unwrap()
    change(tracked, what, k)
    tracked.ship()
    assert tracked.rows("m") == [(k,)]


def test_a_checkout_that_is_behind_does_not_drop_a_check_that_was_restored(tracked, colleague):
    for present in (True, False, True):
        colleague.git("pull", str(tracked.root), "trunk")
        check = tracked.write("checks/small.sql", "from a where v > 100")
        if not present:
            check.unlink()
        tracked.commit()
        tracked.ship()
    assert ran(colleague.run()) == []


def test_a_second_rollback_does_not_let_in_what_the_first_took_out(tracked):
    tracked.commit(a=DOUBLED)
    tracked.ship()
    tracked.rollback().unwrap()
    tracked.git("checkout", "-b", "fix")
    tracked.commit(a=TRIPLED)
    tracked.ship()
    tracked.rollback().unwrap()
    tracked.git("checkout", "trunk")
    assert ran(tracked.run()) == []
