"""Holds a run to the single statement."""

import pytest

from corral import InvalidInput
from tests.bulk.worlds import dump, unordered


def as_single(shop, statement, single=None, **options):
    """Runs `statement` in small ranges. It must leave what it, or `single`, leaves by itself."""
    before = unordered(shop.dump())
    with shop.engine.connect() as connection:
        connection.exec_driver_sql("SELECT 1" if shop.on_postgres else "BEGIN")
        connection.execute(statement if single is None else single)
        expected = unordered(dump(connection))
        connection.rollback()
    assert expected != before
    info = shop.apply(statement, **{"undoable": False, "commit_every": 7, **options}).info()
    assert unordered(shop.dump()) == expected
    return info


def refused(shop, statement, cause):
    with pytest.raises(InvalidInput, match=cause):
        shop.start(statement, undoable=False)


def fails_unchanged(shop, statement, cause):
    before = shop.dump()
    info = shop.apply(statement, expect="failed", undoable=False, commit_every=7).info()
    assert (cause in (info.error or ""), shop.dump()) == (True, before), info.error
