"""Undoable changes to a lot of cells. The ledger's triggers write their effects, and an undo's."""

from sqlalchemy import Delete, Insert, Update, delete, insert, select, update

from corral import Context
from tests.chaos.app.base import USUAL, app
from tests.chaos.app.tenants import present
from tests.chaos.ledger import Cell, Copy

SLOWLY = {"undoable": [Cell, Copy], "commit_every": 5, "concurrency": 2, **USUAL}
"""In one range, a statement would be over before a fault could find it."""


def own(lot):
    """Each tenant has its own lot of a name, so a run for the wrong one finds no cells."""
    return f"{present()} {lot}"


def cells(lot: str):
    return select(Cell).where(Cell.lot == own(lot))


@app.statement(**SLOWLY)
def modify_lot(lot: str) -> Update:
    return update(Cell).where(Cell.lot == own(lot)).values(value=Cell.value + 1)


@app.statement(**SLOWLY)
def delete_lot(lot: str) -> Delete:
    return delete(Cell).where(Cell.lot == own(lot))


@app.statement(**SLOWLY)
def copy_lot(lot: str) -> Insert:
    rows = select(Cell.lot, Cell.position, Cell.value).where(Cell.lot == own(lot))
    return insert(Copy).from_select(["lot", "position", "value"], rows)


@app.bulk(over=cells, database_only=True, **SLOWLY)
def modify_each(ctx: Context, cell: Cell, lot: str) -> None:
    cell.value += 1
