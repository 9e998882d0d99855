"""Drift, conflicts, other tools' changes, and which files count as edits."""

import pytest

from reble_engine.plan.build import plan_build
from reble_engine.plan.edits import Edits, find_edits
from reble_engine.plan.goals import Selection, edit_goal
from reble_engine.plan.outcomes import Built
from reble_engine.plan.production import foreign_change
from reble_engine.plan.promotion import plan_promotion
from tests.engine.plan.tables import World, define


def edited(before=lambda world: world, unbuilt=()):
    """`b` is edited and built, with its reader `c`. It reads the model `a` and the source `other`."""
    world = before(World(a="raw", b="a other", c="b"))
    edits = Edits({"s.b": define("b", "a", "other", version=1)})
    goal = edit_goal(world.tables, world.branch, world.project, edits, Selection(), {}, world.now + 1)
    plan, outcomes = plan_build(goal, dict(world.tables), world.branch), {}
    for key in plan.forecast:
        if key not in unbuilt:
            outcomes[key] = Built(key, world.build(plan.decide(key, outcomes)), 1)
    return world


def verdict(world, **options):
    plan = plan_promotion(world.tables, world.branch, [world.branch], world.project, **options)
    found = [f"{it.kind} {it.table[2:]}" for it in plan.drift] + [
        f"unbuilt {key[2:]}" for key in plan.unbuilt
    ]
    return ", ".join([*found, *["refused"] * len(plan.refusals)])


@pytest.mark.parametrize(
    ("since", "expected", "without_source_drift"),
    [
        (lambda w: w, "", ""),
        (lambda w: w.write("other"), "pin other", ""),
        (lambda w: w.write("raw"), "", ""),
        (lambda w: w.compact("other").compact("a").compact("b"), "", ""),
        (lambda w: w.write("raw").refresh("a"), "pin a", "pin a"),
        (lambda w: w.write("c"), "base c", "base c"),
        (lambda w: w.promote(define("d", "b")), "unbuilt d", "unbuilt d"),
        (lambda w: w.promote(define("b", "a", version=2)), "base b, refused", "base b, refused"),
    ],
)
def test_what_stands_in_the_way_of_a_promote(since, expected, without_source_drift):
    world = since(edited())
    assert (verdict(world), verdict(world, source_drift=False)) == (expected, without_source_drift)


def test_drift_counts_from_when_the_pin_was_taken():
    world = edited(before=lambda world: world.write("other"))
    assert verdict(world) == ""
    assert verdict(world.write("other")) == "pin other"


def test_a_run_that_stopped_short_leaves_its_readers_unbuilt():
    assert verdict(edited(unbuilt={"s.c"})) == "unbuilt c"


@pytest.mark.parametrize(
    ("since", "schema_id", "expected"),
    [
        (lambda w: w, 1, None),
        (lambda w: w.write("a"), 0, "rows"),
        (lambda w: w.write("a", rows=0), 0, "rows"),
        (lambda w: w.write("a").compact("a"), 0, "rows"),
        (lambda w: w.compact("a").compact("a").expire("a"), 0, "rows"),
        (lambda w: w.compact("a").compact("a").expire("a").change("a", compacted_from={4: 2}), 0, None),
        (lambda w: w.write("a", rows=2, compaction=True).expire("a"), 0, "rows"),
        (lambda w: w.write("a", has_deletes=True, compaction=True).expire("a"), 0, "rows"),
        (lambda w: w.change("a", schema_id=1), 0, "columns"),
        (lambda w: w.change("a", schema_id=1), 1, None),
        (lambda w: w.change("a", schema_id=1, same_columns=frozenset({0, 1})), 2, None),
        (lambda w: w.write("a").change("a", base_ref="staging"), 0, None),
    ],
)
def test_what_a_publish_would_replace_of_another_tools(since, schema_id, expected):
    assert foreign_change(since(World(a="raw"))["a"], schema_id) == expected


@pytest.mark.parametrize(
    ("version", "git_says", "flags", "expected"),
    [
        (1, None, {}, ""),
        (2, True, {}, "edit"),
        (2, None, {}, "edit"),
        (2, False, {}, "edit lacking"),
        (2, False, {"as_written": True}, "edit"),
        (0, True, {}, "edit"),
        (0, False, {}, "behind"),
        (0, None, {}, "unclear"),
        (0, None, {"as_written": True}, "edit"),
        (0, False, {"named": ["s.a"]}, "edit"),
    ],
)
def test_a_file_is_an_edit_a_revert_or_behind(version, git_says, flags, expected):
    """Production ran version 0, and runs version 1."""
    world = World(a="raw").promote(define("a", "raw", version=1))
    checkout = {"s.a": define("a", "raw", version=version)}
    edits = find_edits(checkout, world.tables, world.branch, lambda _: git_says, **flags)
    found = {
        "edit": edits.definitions,
        "lacking": edits.lacking,
        "behind": edits.behind,
        "unclear": edits.unclear,
    }
    assert " ".join(name for name, keys in found.items() if keys) == expected
