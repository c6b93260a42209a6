"""Listeners that an app may have on its sessions, its Engine and its classes."""

import contextlib

from sqlalchemy import event, func, select
from sqlalchemy.orm import with_loader_criteria

from tests.oracle.schemas import author
from tests.oracle.triggers import POLICIES, ROLE

HOOKS = (
    *("soft delete", "audit", "count at flush", "log at commit", "log at begin", "set at begin"),
    *("stamp", "on load", "comment", "log at engine commit", "hide busy groups"),
    *("hide when crowded", "touch at flush", "log after flush"),
)


def _listeners(schema, sessions, engine):
    node, log = schema.Node, schema.Log

    def showing(criteria):
        def hook(state):
            own = state.is_select and not (state.is_column_load or state.is_relationship_load)
            if own and not state.execution_options.get("with_hidden"):
                shown = with_loader_criteria(node, criteria, include_aliases=True)
                state.statement = state.statement.options(shown)

        return sessions, "do_orm_execute", hook, {}

    groups, others = schema.Group.__table__, node.__table__.alias()
    quiet = select(groups.c.id).where(groups.c.total < 20)
    total = select(func.coalesce(func.sum(others.c.value), 0)).scalar_subquery()

    def touch(session, *_):
        for row in [each for each in session.dirty if isinstance(each, node)]:
            row.note = f"touched {row.value} {len(session.dirty)}"

    def log_after_flush(session, _):
        written = f"{len(session.new)} added, {len(session.dirty)} changed"
        session.connection().execute(log.__table__.insert().values(text=written))

    def take_role(session, transaction, connection):
        if engine.name == "postgresql":
            connection.exec_driver_sql(f"SET LOCAL ROLE {ROLE}")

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
        "soft delete": showing(lambda cls: ~cls.hidden),
        "hide busy groups": showing(node.group_id.in_(quiet)),
        "hide when crowded": showing((node.rank < 20) | (total < 400)),
        "touch at flush": (sessions, "before_flush", touch, {}),
        "log after flush": (sessions, "after_flush", log_after_flush, {}),
        "role": (sessions, "after_begin", take_role, {}),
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
        for name in sorted({*names, *["role"] * bool(schema.features & POLICIES.keys())}):
            *listener, options = every[name]
            event.listen(*listener, **options)
            stack.callback(event.remove, *listener)
        yield
