"""What Corral needs of asyncpg, and of SQLAlchemy's adapter of it, beyond their public names."""

from __future__ import annotations

from typing import Any, NoReturn


def socket_of(native: Any) -> int:
    return int(native._transport.get_extra_info("socket").fileno())


def keep_no_statements(adapter: Any, native: Any) -> None:
    """Has both use the unnamed statement, of which nothing stays on a pooler's server."""
    adapter._prepared_statement_cache = None
    adapter._prepared_statement_name_func = str
    native._stmt_cache_enabled = False
    native._stmt_cache.clear()


def kept_parameter_types(adapter: Any, sql: str) -> Any:
    """The types with which `sql` was prepared, or None if no statement is kept for it."""
    kept = (adapter._prepared_statement_cache or {}).get(sql)
    return kept and kept[0].get_parameters()


def raise_as_adapter(adapter: Any, error: Exception) -> NoReturn:
    """Raises the error of the DB-API's class that stands for one of asyncpg's own."""
    adapter._handle_exception(error)
    raise error
