"""The steps that a generated handler is made of. Each gets the schema, session, row and a list."""

import contextlib

from sqlalchemy import func, select, text, update
from sqlalchemy.exc import IntegrityError

from tests.oracle.schemas import NODES, author


def setting(name, value):
    return lambda schema, session, row, trail: setattr(row, name, value(row))


def logging(value):
    def step(schema, session, row, trail):
        session.add(schema.Log(text=f"{row.number}: {value(schema, session, row, trail)}"))

    return step


def delete(schema, session, row, trail):
    session.delete(row)


def fail(schema, session, row, trail):
    raise ValueError(row.number)


def copy(schema, session, row, trail):
    number = row.number + 100
    session.add(schema.Node(id=schema.key(number), group_id=row.group_id, rank=number))


def copy_below_the_next_copy(schema, session, row, trail):
    number = row.number + 200
    parent = schema.key(number + 1) if number % 2 == 0 else None
    session.add(schema.Node(id=schema.key(number), group_id=0, rank=number, parent_id=parent))


def bring_the_next_back(schema, session, row, trail):
    session.add(schema.Node(id=schema.key(row.number + 1), group_id=0, rank=row.number + 300))


def move_to_a_later_group(schema, session, row, trail):
    """The group that it moves to is only made by the next item."""
    row.group_id = 10 + (row.number + 1) // 2 * 2
    if row.number % 2 == 0:
        session.add(schema.Group(id=row.group_id))


def add_to_group(schema, session, row, trail):
    if row.group is not None:
        row.group.total += 1


def add_to_next(schema, session, row, trail):
    if other := session.get(schema.Node, schema.key((row.number + 1) % NODES)):
        other.value += row.value


def hide_next(schema, session, row, trail):
    table, key = schema.Node.__table__, schema.key(row.number + 1)
    session.execute(update(table).where(table.c.id == key).values(hidden=True, value=50))


def add_by_sql(schema, session, row, trail):
    node = schema.Node.__table__
    session.execute(update(node).where(node.c.id == row.id).values(value=node.c.value + 2))


def raw_sql(schema, session, row, trail):
    cursor = session.connection().connection.cursor()
    cursor.execute(f"UPDATE grp SET total = total + 1 WHERE id = {row.number % 2}")


def take_the_greatest(schema, session, row, trail):
    others = schema.Node.__table__.alias()
    row.value = select(func.max(others.c.value) + 1).scalar_subquery()


def tag_session(schema, session, row, trail):
    session.info["tag"] = row.number


def tag_context(schema, session, row, trail):
    author.set(f"author {row.number}")


def tag_transaction(schema, session, row, trail):
    if session.connection().dialect.name == "postgresql":
        session.execute(text(f"SET LOCAL oracle.tag = '{row.number}'"))
    else:
        session.execute(text("PRAGMA defer_foreign_keys = ON"))


def transactions_tag(schema, session, row, trail):
    if session.connection().dialect.name == "postgresql":
        return session.scalar(select(func.current_setting("oracle.tag", True))) or ""
    return session.scalar(text("SELECT defer_foreign_keys FROM pragma_defer_foreign_keys"))


def no_autoflush(schema, session, row, trail):
    session.autoflush = False


def clash_in_a_savepoint(schema, session, row, trail):
    session.flush()
    with contextlib.suppress(IntegrityError), session.begin_nested():
        session.execute(schema.Group.__table__.insert().values(id=row.number % 8))


SIMPLE = {
    "add": setting("value", lambda row: row.value + 1),
    "note": setting("note", lambda row: f"{row.value} {getattr(row, 'twice', '')}"),
    "log": logging(lambda schema, session, row, trail: getattr(row, "seen", row.value)),
    "copy": copy,
    "delete": delete,
    "fail": fail,
}
STEPS = SIMPLE | {
    "rank up": setting("rank", lambda row: row.rank + 1),
    "rank up by much": setting("rank", lambda row: row.rank + 1000),
    "rank down": setting("rank", lambda row: row.rank - 1),
    "hide": setting("hidden", lambda row: True),
    "break a key": setting("group_id", lambda row: 99),
    "copy below the next copy": copy_below_the_next_copy,
    "bring the next back": bring_the_next_back,
    "move to a later group": move_to_a_later_group,
    "add to group": add_to_group,
    "add to next": add_to_next,
    "hide next": hide_next,
    "add by SQL": add_by_sql,
    "raw SQL": raw_sql,
    "take the greatest": take_the_greatest,
    "tag session": tag_session,
    "tag context": tag_context,
    "tag transaction": tag_transaction,
    "no autoflush": no_autoflush,
    "savepoint": clash_in_a_savepoint,
    "flush": lambda schema, session, row, trail: session.flush(),
    "change argument": lambda schema, session, row, trail: trail.append(row.number),
    "log argument": logging(lambda schema, session, row, trail: trail),
    "log loads": logging(lambda schema, session, row, trail: getattr(row, "loaded", None)),
    "log session": logging(lambda schema, session, *_: (session.info.get("tag"), author.get())),
    "log pending": logging(lambda schema, session, *_: (len(session.new), len(session.dirty))),
    "log held": logging(lambda schema, session, *_: len(list(session)) > 9),
    "log autoflush": logging(lambda schema, session, *_: session.autoflush),
    "log transaction": logging(transactions_tag),
    "log sum": logging(lambda schema, session, *_: session.scalar(func.sum(schema.Node.value))),
}


def perform(steps, schema, session, row, trail):
    """Each step comes with n and r, for the rows whose number is r more than a multiple of n."""
    number = row.number
    for name, every, rest in steps:
        if number % every == rest % every:
            STEPS[name](schema, session, row, trail)
            if name in ("delete", "take the greatest"):
                return
