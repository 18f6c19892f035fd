"""Turns a transaction's changes into statements."""

from collections.abc import Collection, Sequence
from itertools import chain, compress

import msgspec
from msgspec.structs import astuple

from ...lifecycle.fold import Changes
from ...lifecycle.rows import Row
from .dialect import Dialect, Statement
from .statements import Statements
from .tables import (
    CLOSED_ROWS,
    DETAILS,
    NOTES,
    OPEN_ROWS,
    ROLLUPS,
    S,
    StoredDetails,
    StoredNote,
    StoredTotal,
    StructTable,
    key_id,
)

_WORTH_SHARING = 20
_encode = msgspec.json.Encoder().encode


def writes(sql: Statements, dialect: Dialect, changes: Changes) -> list[list[Statement]]:
    """In stages. The statements of one stage do not depend on each other."""
    removing: list[Statement] = []
    adding: list[Statement] = []
    tidying: list[Statement] = []

    def replace(table: StructTable[S], old_ids: Collection[int], new: Sequence[S]) -> None:
        if old_ids:
            removing.append((sql.delete[table], [dialect.members(old_ids)]))
        if new:
            adding.append(_insertion(sql, table, new))

    old: tuple[list[int], list[int]] = [], []
    new: tuple[list[Row], list[Row]] = [], []
    for row in changes.old_rows:
        old[row.is_open].append(row.id)
    for row in changes.new_rows:
        new[row.is_open].append(row)
    for table, is_open in (OPEN_ROWS, True), (CLOSED_ROWS, False):
        replace(table, old[is_open], new[is_open])
    details = [StoredDetails(row_id, *astuple(texts)) for row_id, texts in changes.details.items() if texts]
    replace(DETAILS, changes.details, details)
    notes = [StoredNote(key_id(*key), *key, body) for key, body in changes.notes.items() if body is not None]
    replace(NOTES, [key_id(*key) for key in changes.notes], notes)
    replace(ROLLUPS, changes.old_rollups, changes.new_rollups)
    # Every writer locks these rows: last, to hold them briefly, and in order, to avoid deadlocks.
    if amounts := sorted((key_id(*series), series, amount) for series, amount in changes.amounts.items()):
        totals = [StoredTotal(key, *series, amount, max(amount, 0)) for key, series, amount in amounts]
        adding.append((sql.add_totals, [_encode(totals).decode()]))
    if changes.fleeting:
        fleeting = dialect.members([key_id(*series) for series in changes.fleeting])
        tidying.append((sql.delete_empty_totals, [fleeting]))
    return [removing, adding, tidying]


def _insertion(sql: Statements, table: StructTable[S], structs: Sequence[S]) -> Statement:
    """Most columns have one value throughout a batch, and unpacking a cell is most of an insert's cost."""
    if len(structs) < _WORTH_SHARING:
        return sql.insert(table), [_encode(structs).decode()]
    # No tuple is kept for each row, since so many would keep the garbage collector busy.
    cells, width = list(chain.from_iterable(map(astuple, structs))), len(table.types)
    columns = [cells[position::width] for position in range(width)]
    shared = tuple(one[0] == one[-1] and one.count(one[0]) == len(one) for one in columns)
    rows = zip(*(one for one, is_shared in zip(columns, shared, strict=True) if not is_shared), strict=True)
    return sql.insert(table, shared), [
        *compress(cells, shared),
        f"[{b','.join(map(_encode, rows)).decode()}]",
    ]
