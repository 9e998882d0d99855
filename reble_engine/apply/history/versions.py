"""`kind: history`: close the version of each row that changed or went, and open one for each that is new."""

from datetime import UTC, datetime, timedelta

from reble_engine.apply.history.desk import FILE, Desk, Written
from reble_engine.apply.history.old_rows import cannot_stay, conformed, require_lossless
from reble_engine.compute.columns import find_column
from reble_engine.compute.duck import quoting
from reble_engine.compute.incremental.cost import crowded
from reble_engine.contract.data import VALIDITY, Column, Columns, StoredRelation
from reble_engine.contract.definitions import VALID_FROM, VALID_TO, Check, CheckKind
from reble_engine.contract.errors import CheckError

_IS_OPEN = f"{VALID_TO} IS NULL"
_EPOCH = datetime.fromtimestamp(0, UTC)


def add_versions(desk: Desk, now: float) -> None:
    """Closed versions go to files of their own, which a later build need not read or rewrite."""
    if desk.old and not all(find_column(desk.old.columns, it.name) for it in VALIDITY):
        desk.old = None  # A plain table until now, whose rows have no times.
    new = desk.build(desk.step.given.params)
    _require_key(desk, new)
    if old := desk.old:
        require_lossless(desk, old)
    moment = _moment(desk, now)
    opened = f"SELECT new.* REPLACE ({moment} AS {VALID_FROM}) FROM new"
    if old is None:
        desk.finish([desk.write(opened, new=new.rows)], ())
    else:
        _update(desk, old, new, opened, moment)


def _update(desk: Desk, old: StoredRelation, new: Written, opened: str, moment: str) -> None:
    every, values = f"SELECT * FROM {conformed(desk, old)}", desk.columns[: -len(VALIDITY)]
    current, has_open = f"({every} WHERE {_IS_OPEN}) AS was", desk.may_match(old, _IS_OPEN)
    sides = {"old": old.only(has_open), "new": new.rows}
    same = _same(values, "new")
    closed = desk.write(
        f"SELECT was.* REPLACE ({moment} AS {VALID_TO}) FROM {current} ANTI JOIN new ON {same}", **sides
    )
    results = [closed, desk.write(f"{opened} ANTI JOIN {current} ON {same}", **sides)]
    rewritten = cannot_stay(desk, old)
    if closed.count:
        key = tuple(it for name in desk.definition.key if (it := find_column(values, name)))
        marked = f"(SELECT * FROM {conformed(desk, old, FILE)} WHERE {_IS_OPEN}) AS was"
        losing = f"{marked} SEMI JOIN closed ON {_same(key, 'closed')}"
        rewritten |= desk.holding(old, has_open - rewritten, losing, closed=closed.rows)
    if any(it.count for it in results):
        rewritten |= crowded(old.files.values(), desk.file_bytes)
    if rewritten:
        rest = old.only(rewritten)
        still_open = f"SELECT was.* FROM {current} ANTI JOIN closed ON {_same(values, 'closed')}"
        results.append(desk.write(still_open, old=rest, closed=closed.rows))
        results.append(desk.write(f"{every} WHERE {VALID_TO} IS NOT NULL", old=rest))
    desk.finish(results, rewritten)


def _same(columns: Columns, other: str) -> str:
    """Whether the row `was` has the values of `other`. Text counts by its bytes, whatever its collation."""

    def value(table: str, column: Column) -> str:
        name = f"{table}.{quoting.name(column.name)}"
        return f"encode({name})" if column.duckdb_type.startswith("COLLATE") else name

    return " AND ".join(f"{value('was', it)} IS NOT DISTINCT FROM {value(other, it)}" for it in columns)


def _require_key(desk: Desk, new: Written) -> None:
    key, faults = desk.definition.key, []
    checks = [Check(kind, "key", key) for kind in (CheckKind.UNIQUE, CheckKind.NOT_NULL)]
    repeated, missing = (it.failing_rows for it in desk.check(new.rows, checks, desk.step.given.params))
    faults += [f"is shared by {repeated:,} rows"] if repeated else []
    faults += [f"is NULL in {missing:,} row{'' if missing == 1 else 's'}"] if missing else []
    if faults:
        raise CheckError(
            f"{desk.definition.path}: The key ({', '.join(key)}) {' and '.join(faults)}, so no version was "
            "added or closed. `kind: history` needs one row for each key: mend the source or the query."
        )


def _moment(desk: Desk, now: float) -> str:
    """`now` in SQL. It is later than every time in the table, whatever the clocks of other hosts said."""
    micros = round(now * 1_000_000)
    if desk.old:
        rows = conformed(desk, desk.old)
        times = f"epoch_us(max({VALID_FROM})) AS opened, epoch_us(max({VALID_TO})) AS closed"
        found = desk.ask(f"SELECT {times} FROM {rows}", old=desk.old).values()
        micros = max([micros, *(int(it) + 1 for it in found if it is not None)])
    return f"TIMESTAMPTZ '{(_EPOCH + timedelta(microseconds=micros)).isoformat()}'"
