import json

import pytest

from reble_engine.contract.errors import LineageError, ModelError
from reble_engine.contract.results import QueryData


@pytest.fixture
def without_lineage(monkeypatch):
    """Lineage refuses writes and files first. The engine must not depend on that."""
    monkeypatch.setattr("reble_engine.sql.conditions.conditions", lambda query, columns: {})


def test_it_gives_the_first_rows_in_order(rig, raw):
    found = rig.select("select id, v from raw order by id desc;", {"raw": raw}, limit=2)
    assert found == QueryData(("id", "v"), ("INTEGER", "VARCHAR"), ((3, None), (2, "b")), truncated=True)
    assert not rig.select("from raw", {"raw": raw}, limit=3).truncated


def test_values_are_plain_json_and_nothing_is_rounded(rig):
    values = {
        "12345678901234567890.12": "12345678901234567890.12",
        "9007199254740993::hugeint": 9007199254740993,
        "0.1::float": 0.1,
        "['nan'::double, '-inf', null]": ["NaN", "-Infinity", None],
        "timestamptz '2026-01-01 02:00:00+02'": "2026-01-01 00:00:00+00",
        "{'d': 'infinity'::date, 'b': '\\xFF'::blob}": {"d": "infinity", "b": "\\xFF"},
        "map {1: interval 1 day}": {"1": "1 day"},
        "map {[1]: true}": {"key": [[1]], "value": [True]},
        "(1, null)": {"field_1": 1, "field_2": None},
        "null": None,
    }
    [row] = rig.select(f"select {', '.join(values)}").rows
    assert json.loads(json.dumps(row, allow_nan=False)) == list(values.values())


@pytest.mark.parametrize(
    "text",
    ["copy raw to '{file}'", "select 1; select 2", "set threads = 1", "create table t as select 1", ""],
)
def test_only_one_query_runs(rig, raw, without_lineage, text):
    with pytest.raises(LineageError):
        rig.select(text.format(file=raw.rows.files[0].replace("'", "''")), {"raw": raw})
    assert len(raw.values()) == 3


@pytest.mark.parametrize("function", ["read_text", "read_csv", "glob"])
def test_it_cannot_reach_other_files(rig, raw, tmp_path, without_lineage, function):
    (tmp_path / "own.csv").write_text("a\n1\n")
    with pytest.raises(ModelError, match="file system operations are disabled"):
        rig.select(f"from {function}('{tmp_path}/own.csv')", {"raw": raw})
