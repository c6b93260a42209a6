"""Listeners that an app may have on its sessions, its Engine and its classes."""

import contextlib

from sqlalchemy import event, func, select
from sqlalchemy.orm import with_loader_criteria

from tests.oracle.schemas import author

HOOKS = (
    *("soft delete", "audit", "count at flush", "log at commit", "log at begin", "set at begin"),
    *("stamp", "on load", "comment", "log at engine commit"),
)


def _listeners(schema, sessions, engine):
    node, log = schema.Node, schema.Log

    def soft_delete(state):
        own = state.is_select and not (state.is_column_load or state.is_relationship_load)
        if own and not state.execution_options.get("with_hidden"):
            shown = with_loader_criteria(node, lambda cls: ~cls.hidden, include_aliases=True)
            state.statement = state.statement.options(shown)

    def audit(session, *_):
        for row in [each for each in session.dirty if isinstance(each, node)]:
            session.add(log(text=f"{row.id} by {session.info.get('tag')} {author.get()}"))

    def count(session, *_):
        session.add(log(text=f"{len(session.dirty)} changed, {len(session.deleted)} deleted"))

    def log_at_begin(connection):
        connection.execute(log.__table__.insert().values(text="begin"))

    def set_at_begin(session, transaction, connection):
        if engine.name == "postgresql":
            connection.execute(select(func.set_config("oracle.tag", "fresh", True)))

    def stamp(mapper, connection, row):
        row.note = str(connection.scalar(select(func.sum(node.__table__.c.value))))

    def on_load(row, context):
        row.loaded = context.session.info["loads"] = context.session.info.get("loads", 0) + 1

    def comment(connection, cursor, sql, values, context, many):
        return f"{sql} /* app */", values

    return {
        "soft delete": (sessions, "do_orm_execute", soft_delete, {}),
        "audit": (sessions, "before_flush", audit, {}),
        "count at flush": (sessions, "before_flush", count, {}),
        "log at commit": (sessions, "before_commit", count, {}),
        "log at begin": (sessions, "after_begin", lambda s, t, c: log_at_begin(c), {}),
        "set at begin": (sessions, "after_begin", set_at_begin, {}),
        "stamp": (node, "before_update", stamp, {"propagate": True}),
        "on load": (node, "load", on_load, {"propagate": True}),
        "comment": (engine, "before_cursor_execute", comment, {"retval": True}),
        "log at engine commit": (engine, "commit", log_at_begin, {}),
    }


@contextlib.contextmanager
def listening(names, schema, sessions, engine):
    every = _listeners(schema, sessions, engine)
    with contextlib.ExitStack() as stack:
        for name in sorted(names):
            *listener, options = every[name]
            event.listen(*listener, **options)
            stack.callback(event.remove, *listener)
        yield
