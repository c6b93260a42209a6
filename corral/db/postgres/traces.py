"""What a handler's transaction may have changed on its connection, and how that is taken back.

A setting gets the value that it had as the transaction began. That is the one way which is safe
behind a pooler, where `RESET ALL` would take the pooler's own settings from every later client.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Mapping
from typing import Any

from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from corral.db import sql_text
from corral.db.catalog import Catalog, Schema
from corral.db.link import Link
from corral.db.postgres import leftovers
from corral.db.postgres.catalog import IMPLICIT, aside
from corral.db.postgres.drivers import sqlstate
from corral.db.postgres.leftovers import ANY, NOTHING, Harm, Leftovers
from corral.db.shortcuts.prepared import literal

VALUES = """(SELECT json_object_agg(value, pg_catalog.current_setting(value, true))
             FROM json_array_elements_text(CAST({names} AS text)::json))"""
"""A subquery for the values of some settings, whose names are a JSON array."""
_READ_VALUES = text(f"SELECT {VALUES.format(names=':names')}")

# NULL resets a setting. Where that gives the former value, the setting follows the server's again.
_RESTORE = """
    SELECT to_json(set_config(key, nullif(value, set_config(key, NULL, false)), false))
    FROM json_each_text({}) WHERE coalesce(current_setting(key, true), '') <> value"""
_SET_BY_CORRAL = ("role", "idle_in_transaction_session_timeout")
# A name may also be that of a table which the call never uses, and which a migration has locked.
_SHORT_LOCK_TIMEOUT = "SET LOCAL lock_timeout = '50ms'"
_MOST_WATCHED = 100


def restoring(values: Mapping[str, str | None]) -> str:
    """A statement that gives the session these settings, in this order, where it has others."""
    return _RESTORE.format(literal(json.dumps({name: its or "" for name, its in values.items()})))


class Traces:
    """One link's. Between a handler's transactions, it keeps only which settings to watch."""

    def __init__(self, link: Link, catalog: Catalog) -> None:
        self._link, self._catalog = link, catalog
        self._found: dict[str, str | None] = dict.fromkeys(_SET_BY_CORRAL)
        self.watched = json.dumps(_SET_BY_CORRAL)
        """The names of the settings whose values each transaction reads as it begins."""
        self.clear()

    def clear(self) -> None:
        self.harm = Harm.NONE
        self.may_have_other_role = False
        self._schema: Schema | None = None
        self._set: set[str] = set()
        self._has_set_any = self._is_unanswered = self.is_reading = False

    def begin(self, found: Mapping[str, str | None], version: object) -> None:
        """`found` has the values of the watched settings, and `version` is the catalog's."""
        self.clear()
        self._found = dict(found)
        self._schema = self._catalog.open(self._link.own, version)

    def foresee(self, sql: str, parameters: Any) -> None:
        """Notes what a statement that is about to run may leave on the connection."""
        if (
            self._schema is None
            or self.is_reading
            or (sql_text.savepoint(sql)[0] and ";" not in sql)
        ):
            return
        own, names = leftovers.of_statement(sql)
        if (reached := self._schema.verdicts.get(names)) is None:
            reached = self._ask(lambda: self._read_catalog(names), Leftovers(Harm.UNNAMED))
        if own is not NOTHING or reached is not NOTHING:
            self._note(own | reached | _named_by(own, parameters))

    def is_plain_table(self, name: str) -> bool:
        """Whether it is known to have no triggers or rules. A statement must have named it."""
        found = self._schema and not self.harm and self._schema.named([name])
        return bool(found and not any(each.acts for each in found))

    def restoration(self) -> list[str]:
        """The statements that take the named settings back."""
        changed = {name: value for name, value in self._found.items() if name in self._set}
        return [restoring(changed)] if changed else []

    def _note(self, left: Leftovers) -> None:
        self.harm = max(self.harm, left.harm)
        if new := (left.settings | left.local) - {ANY, *self._found}:
            self._watch(new)
        if left.settings - self._found.keys():
            self.harm = max(self.harm, Harm.UNNAMED)
        self._has_set_any |= ANY in left.local
        self._set |= left.settings
        self.may_have_other_role |= bool(left.harm or {"role", ANY} & (left.settings | left.local))

    def _watch(self, names: Collection[str]) -> None:
        """Reads the values of further settings, now and whenever a transaction begins."""
        watched = list(dict.fromkeys([*json.loads(self.watched), *sorted(names)]))
        found = {}
        if len(watched) <= _MOST_WATCHED:
            self.watched = json.dumps(watched)
            if not self._has_set_any:  # Otherwise a value may no longer be the one that was found.
                given = {"names": json.dumps(list(names))}
                found = self._ask(lambda: self._link.own.scalar(_READ_VALUES, given), {})
        self._found |= found
        self._has_set_any |= not found

    def _read_catalog(self, names: frozenset[str]) -> Leftovers:
        assert self._schema is not None
        found = NOTHING
        for each in self._schema.reached(names | {IMPLICIT}):
            is_unread = each.is_temporary or (each.lasts and not each.is_table)
            found |= leftovers.of_routine(each.code) | Leftovers(Harm(is_unread))
        found = self._schema.verdicts[names] = NOTHING if found == NOTHING else found
        return found

    def _ask(self, read: Callable[[], Any], otherwise: Any) -> Any:
        """Gives `otherwise` if the server can't answer, as in a transaction that has failed."""
        link, error = self._link, self._link.error
        if self._is_unanswered or (error and sqlstate(error)):
            return otherwise
        self.is_reading = True
        try:
            with aside(link.own, _SHORT_LOCK_TIMEOUT):
                return read()
        except DBAPIError as refusal:
            if link.trouble:
                raise refusal.orig or refusal from None
            link.error, self._is_unanswered = error, True
            return otherwise
        finally:
            self.is_reading = False


def _named_by(left: Leftovers, parameters: Any) -> Leftovers:
    """`parameters` are those of one execution, or a list of such."""
    is_many = isinstance(parameters, list) and all(
        isinstance(each, dict | tuple) for each in parameters
    )
    try:
        rows = parameters if is_many else [parameters]
        names = frozenset(row[each].lower() for each in left.parameters for row in rows)
    except (LookupError, TypeError, AttributeError):
        return Leftovers(Harm.UNNAMED)
    return Leftovers(settings=names)
