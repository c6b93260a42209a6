"""What a real schema has that makes a write do more, less or other than it says."""

from datetime import datetime

from sqlalchemy import Column, Integer, Table, Text
from sqlalchemy.orm import DeclarativeBase

EVENTS = ["INSERT", "UPDATE", "DELETE"]


def _trigger(world, timing, events, body, on=None, each="ROW", when="true"):
    """In `body`, `it` is the new row, or the old one of a delete."""
    shape, pick = world.subject, world.random
    on = on or pick.choice([shape.name] * 3 + shape.members[-1:])
    for event in events:
        name, row = f"t{len(world.script)}", "old" if event == "DELETE" else "new"
        sql = (body[event] if isinstance(body, dict) else body).replace("it.", f"{row}.")
        condition = when.replace("it.", f"{row}.")
        if not world.on_postgres:
            head = f'CREATE TRIGGER {name} {timing} {event} ON "{on}" WHEN {condition}'
            world.ddl(f"{head} BEGIN {sql}; END")
            continue
        head = f'TRIGGER {name} {timing} {event} ON "{on}"'
        if timing == "DEFERRED":
            head = f'CONSTRAINT TRIGGER {name} AFTER {event} ON "{on}" INITIALLY DEFERRED'
        if "FROM written" in sql:
            head += f" REFERENCING {row} TABLE AS written"
        # A counter is right only if its trigger sees the rows that row security hides.
        rights = " SECURITY DEFINER" * (bool(world.in_step) and "current_user" not in sql)
        world.ddl(
            f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql{rights}"
            f" AS $$ BEGIN {sql}; RETURN {row}; END $$",
            f"CREATE {head} FOR EACH {each} WHEN ({condition}) EXECUTE FUNCTION {name}()",
        )


def _some_events(world):
    return world.random.choice([EVENTS, EVENTS, ["UPDATE"], ["INSERT"], ["DELETE"]])


def _with_its_kin(shape):
    """A table's row triggers fire for its partitions, but not for a table that inherits."""
    return [shape.name, *(name for name in shape.members if name.endswith(" kin"))]


def _late(world):
    return world.random.choice(["AFTER", "DEFERRED"] if world.on_postgres else ["AFTER"])


def _column(world, name, definition, shape=None):
    shape = shape or world.subject
    if name not in shape.extras:
        shape.extras.append(name)
        world.ddl(f'ALTER TABLE "{shape.name}" ADD {name} {definition}')


def _update_own_row(world, name, value):
    same = " AND ".join(f"{each} = new.{each}" for each in world.subject.key)
    return f'UPDATE "{world.subject.name}" SET {name} = {value} WHERE {same} AND tag = new.tag'


def _assign(world, events, name, value, **options):
    """A trigger that sets a column of the row being written, in each database's usual way."""
    if world.on_postgres:
        _trigger(world, "BEFORE", events, f"new.{name} = {value}", **options)
    else:
        _trigger(world, "AFTER", events, _update_own_row(world, name, value), **options)


def _log(world, name="history", more=""):
    if name not in world.logs:
        world.logs.append(name)
        key = f"id {'serial' if world.on_postgres else 'INTEGER'} PRIMARY KEY, "
        world.ddl(f"CREATE TABLE {name} ({key * (world.random.random() < 0.7)}what TEXT{more})")
    return f"INSERT INTO {name} (what)"


def _tally(world, name):
    total = f'(SELECT coalesce(sum(n), 0) FROM "{world.subject.name}")'
    world.ddl(
        f"CREATE TABLE {name} (id INT PRIMARY KEY, n INT)", f"INSERT INTO {name} SELECT 1, {total}"
    )
    world.tallies.append(name)
    world.in_step.append(f"SELECT n, {total} FROM {name} WHERE n <> {total}")
    return total


def caseless(world):
    if not world.on_postgres:
        return "COLLATE NOCASE"
    options = "provider = icu, locale = 'und-u-ks-level2', deterministic = false"
    world.ddl(f"CREATE COLLATION caseless ({options})")
    return "COLLATE caseless"


def time_stamp(world):
    _column(world, "stamp", "timestamptz DEFAULT '2020-01-01 00:00Z'")
    now = world.random.choice(["now()", "clock_timestamp()"])
    now = now if world.on_postgres else "strftime('%Y-%m-%d %H:%M:%f', 'now')"
    _assign(world, world.random.choice([["UPDATE"], EVENTS[:2]]), "stamp", now)


def role_stamp(world):
    _column(world, "author", "TEXT DEFAULT 'nobody'")
    _assign(world, EVENTS[:2], "author", "current_user")


def revision(world):
    _column(world, "rev", "INT DEFAULT 1")
    if world.on_postgres or world.random.random() < 0.5:
        _assign(world, ["UPDATE"], "rev", "old.rev + 1")
    else:
        _trigger(world, "BEFORE", ["UPDATE"], _update_own_row(world, "rev", "rev + 1"))


def hashing(world):
    hashed = "md5(new.note)" if world.on_postgres else "substr(hex(new.note), -9)"
    _assign(world, ["INSERT"], "note", hashed)
    _assign(world, ["UPDATE"], "note", hashed, when="new.note <> coalesce(old.note, '')")


def tidying(world):
    _assign(world, EVENTS[:2], "note", "lower(new.note)")


def audit(world):
    timing = world.random.choice(["BEFORE", _late(world), _late(world)])
    _trigger(world, timing, _some_events(world), f"{_log(world)} VALUES (it.tag || ' ' || it.n)")


def audit_with_a_key(world):
    shape = world.subject
    if not shape.unique_code:
        return audit(world)
    follows = f'REFERENCES "{shape.name}" (code) ON DELETE CASCADE ON UPDATE CASCADE'
    _log(world, "remarks", f", code INT {follows}")
    adding = "INSERT INTO remarks (what, code) VALUES (new.tag || ' ' || new.n, new.code)"
    _trigger(world, "AFTER", world.random.choice([["INSERT"], EVENTS[:2]]), adding, shape.name)


def audit_by_statement(world):
    adding = f"{_log(world)} SELECT tag || ' ' || n FROM written"
    _trigger(world, "AFTER", _some_events(world), adding, world.subject.name, "STATEMENT")


def count_of_statements(world):
    timing, adding = world.random.choice(["BEFORE", "AFTER"]), f"{_log(world)} VALUES (tg_op)"
    _trigger(world, timing, _some_events(world), adding, world.subject.name, "STATEMENT")


def total_by_statement(world):
    summing = f"UPDATE summary SET n = {_tally(world, 'summary')}"
    for name in (world.subject.name, *world.subject.members):
        _trigger(world, "AFTER", EVENTS, summing, name, "STATEMENT")


def counter(world):
    _tally(world, "tally")
    steps = {"INSERT": "+ new.n", "UPDATE": "+ new.n - old.n", "DELETE": "- old.n"}
    bodies = {event: f"UPDATE tally SET n = n {step}" for event, step in steps.items()}
    timing = _late(world)
    for name in _with_its_kin(world.subject):
        _trigger(world, timing, EVENTS, bodies, name)


def counter_in_the_parent(world):
    pairs = [
        (shape, link)
        for shape in world.shapes
        for link in shape.links
        if world.subject in (shape, link.parent) and shape is not link.parent and not link.by_code
    ]
    if not pairs:
        return audit(world)
    child, link = world.random.choice(pairs)

    def refers(row):
        pairs = zip(link.targets, link.columns, strict=True)
        return " AND ".join(f"{parent}.{key} = {row}.{own}" for key, own in pairs)

    def add(row, step):
        return f"UPDATE {parent} SET kids = kids + {step} WHERE {refers(row)}"

    parent = f'"{link.parent.name}"'
    count = f'(SELECT count(*) FROM "{child.name}" AS c WHERE {refers("c")})'
    _column(world, "kids", "INT DEFAULT 0", link.parent)
    world.ddl(f"UPDATE {parent} SET kids = {count}")
    world.in_step.append(f"SELECT tag, kids, {count} FROM {parent} WHERE kids <> {count}")
    bodies = {"INSERT": add("new", 1), "DELETE": add("old", -1)}
    for name in _with_its_kin(child):
        _trigger(world, "AFTER", list(bodies), bodies, name)


def skipping(world):
    skip = "RETURN NULL" if world.on_postgres else "SELECT RAISE(IGNORE)"
    _trigger(world, "BEFORE", _some_events(world), skip, when="it.n % 4 = 3")


def guard(world):
    stop = "RAISE 'never down'" if world.on_postgres else "SELECT RAISE(ABORT, 'never down')"
    _trigger(world, "BEFORE", ["UPDATE"], stop, when="new.n < old.n")


def reading_into_the_row(world):
    _column(world, "seen", "INT DEFAULT 0")
    _assign(world, EVENTS[:2], "seen", f'(SELECT sum(n) FROM "{world.subject.name}")')


def reading_into_a_log(world):
    adding = f'{_log(world)} SELECT sum(n) FROM "{world.subject.name}"'
    _trigger(world, _late(world), _some_events(world), adding)


def writing_the_next_row(world):
    writing = f'UPDATE "{world.subject.name}" SET n = n + 1 WHERE tag = it.tag + 1'
    events = world.random.choice([["UPDATE"], ["DELETE"], EVENTS])
    _trigger(world, "AFTER", events, writing, when="it.tag % 3 = 2")


def rule(world):
    name, pick = world.subject.name, world.random
    same = " AND ".join(f"{each} = old.{each}" for each in world.subject.key)
    event = pick.choice(EVENTS)
    row = "old" if event == "DELETE" else "new"
    event, action = pick.choice(
        [
            (event, f"DO ALSO {_log(world)} VALUES ({row}.tag)"),
            (event, f"DO ALSO {_log(world)} VALUES ({row}.tag)"),
            (event, "DO ALSO NOTIFY changes"),
            (event, f"WHERE {row}.tag % 4 = 3 DO INSTEAD NOTHING"),
            ("DELETE", f"DO INSTEAD UPDATE \"{name}\" SET note = 'gone' WHERE {same}"),
        ]
    )
    world.ddl(f'CREATE RULE extra AS ON {event} TO "{name}" {action}')


def inheritance(world):
    shape = world.subject
    if shape.members:
        return
    shape.members = [kin := f"{shape.name} kin"]
    own = f"own TEXT DEFAULT 'none', PRIMARY KEY ({', '.join(shape.key)})"
    world.ddl(f'CREATE TABLE "{kin}" ({own}) INHERITS ("{shape.name}")')
    world.fill(shape, kin, world.random.choice([range(12, 16), range(1, 12, 2)]))
    world.ddl(f"UPDATE \"{kin}\" SET own = 'own ' || tag, code = code + 50")


def row_security(world):
    policy = world.random.choice(["hidden = 0", "hidden = 0", "hidden = 0 AND n <> 9"])
    for shape in world.shapes:
        if shape is world.subject or world.random.random() < 0.9:
            world.ddl(
                f'UPDATE "{shape.name}" SET hidden = 1 WHERE tag = {world.random.randrange(16)}',
                f'ALTER TABLE "{shape.name}" ENABLE ROW LEVEL SECURITY',
                f'CREATE POLICY shown ON "{shape.name}" USING ({policy}) WITH CHECK (true)',
            )


def identity(world):
    if not world.subject.members:
        _column(world, "serial", "INT GENERATED ALWAYS AS IDENTITY")


def model(world):
    """A mapped class with a version column and an `onupdate` stamp."""
    shape = world.subject
    _column(world, "version", "INT DEFAULT 1")
    _column(world, "touched", "TEXT DEFAULT 'never'")

    class Base(DeclarativeBase):
        pass

    class Model(Base):
        __table__ = Table(
            shape.name,
            Base.metadata,
            *(Column(name, primary_key=name in shape.key) for name in shape.columns),
            Column("version", Integer),
            Column("touched", Text, onupdate=lambda: str(datetime.now())),
        )
        __mapper_args__ = {  # noqa: RUF012
            "version_id_col": __table__.c.version,
            "include_properties": [*shape.key, "n", "version", "touched"],
        }

    shape.model = Model


# They are added in this order, so that no trigger fires while a table is prepared.
_ADDED = {
    each.__name__.replace("_", " "): each
    for each in (
        *(inheritance, row_security, identity, model, counter_in_the_parent, counter),
        *(total_by_statement, time_stamp, role_stamp, revision, hashing, tidying, audit),
        *(audit_with_a_key, audit_by_statement, count_of_statements, skipping, guard),
        *(reading_into_the_row, reading_into_a_log, writing_the_next_row, rule),
    )
}
# The rest are part of CREATE TABLE, or of the handler.
_ALL = [
    *("partitions", "collation", "key with its own collation", "deferred keys", "replace"),
    *("no rowid", "settings", *_ADDED),
]
_NOT_ON = {
    "postgresql": {"key with its own collation", "replace", "no rowid"},
    "sqlite": {
        *("partitions", "inheritance", "row security", "identity", "role stamp", "rule"),
        *("audit by statement", "count of statements", "total by statement", "settings"),
    },
}
# These show most when another table refers to the subject.
HIDE_CHILDREN = {"row security", "partitions", "collation"}
_COMMON = ["partitions", "inheritance", "row security", "rule", "model", "audit", "collation"]


def draw(random, database):
    """Mostly one or two, since one hazard hides another."""
    names = [name for name in [*_ALL, *_COMMON] if name not in _NOT_ON[database]]
    chosen = random.sample(names, random.choice([0, 1, 1, 1, 1, 1, 2, 2, 2, 3]))
    return [name for name in _ALL if name in chosen]


def add(world, name):
    if name in _ADDED:
        _ADDED[name](world)
