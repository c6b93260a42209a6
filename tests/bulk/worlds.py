"""Random schemas with their rows, and random changes to them, for the property tests."""

import itertools
import random
from dataclasses import dataclass, field

from sqlalchemy import (
    column,
    create_engine,
    delete,
    event,
    exists,
    func,
    insert,
    inspect,
    literal_column,
    select,
    table,
    text,
    update,
)
from sqlalchemy.exc import IntegrityError

TEXTS = ["''", "'NULL'", "'a \"b\" \\ {c},'", "'é😀 %s :x ?'", "' padded '", "'two\nlines'"]
TYPES = {
    "sqlite": {
        "INTEGER": ["0", "-9223372036854775808", "9223372036854775807", "'no number'", "1.5"],
        "REAL": ["0.1", "1e308", "9e999", "5e-324", "3", "0.30000000000000004"],
        "NUMERIC(10, 2)": ["0.99", "12", "'1.10'"],
        "TEXT": [*TEXTS, "'a' || char(0) || 'b'", "12"],
        "BLOB": ["x''", "x'00ff'", "1", "1.0", "'1'"],
        "DATETIME": ["'2027-01-31 09:00:00'", "'2027-01-31T09:00:00.000000'", "1800000000"],
        "JSON": ['\'{"b": 1,  "a": 2}\'', "'null'"],
    },
    "postgresql": {
        "bigint": ["0", "-9223372036854775807", "9223372036854775807"],
        "float8": ["0.1", "'NaN'", "'-Infinity'", "'-0'", "5e-324", "0.30000000000000004"],
        "real": ["0.1", "3.4e38"],
        "numeric": ["1.10", "1.1", "'NaN'", "1e40"],
        "text": TEXTS,
        "char(8)": ["'a'", "' b'"],
        "bit(3)": ["'101'", "'000'"],
        "boolean": ["true", "false"],
        "bytea": ["''", "'\\x00ff'"],
        "timestamptz": ["'2027-03-14 02:30:00.123456-05'", "'infinity'", "'0044-03-15 00:00Z BC'"],
        "interval": ["'1 mon'", "'30 days'", "'-1 day +02:00:00.5'"],
        "json": ['\'{"b": 1,  "b": 2}\'', "'null'", "'1.50'"],
        "jsonb": ["'{\"a\": [1.0, null]}'", "'null'", "'\"text\"'"],
        "text[]": ["'{}'", '\'{NULL,"NULL","a,b"}\'', "'[0:1]={x,y}'", "'{{a},{b}}'"],
        "int4range": ["'empty'", "'[1,5)'"],
        "inet": ["'127.0.0.1'", "'::1/64'"],
        "point": ["'(0.1,2)'", "'(1,1)'"],
        "money": ["'12.34'", "'-1'"],
        "tsvector": ["'a:1 b'", "''"],
        "mood": ["'good'", "'so so'"],
        "pair": ["'(,)'", "'(1,\"a b\")'"],
    },
}
# Each kind of key: its columns' types, and the key of the nth row.
KEYS = {
    "sqlite": [
        (["INTEGER"], lambda n: [str(n)]),
        (["INTEGER"], lambda n: [str(7 * n - 20)]),
        (["TEXT"], lambda n: [f"'k''{n}'"]),
        (["BLOB"], lambda n: [f"x'{n:04x}'"]),
        (["INT", "TEXT"], lambda n: [str(n % 3), f"'{n}'"]),
    ],
    "postgresql": [
        (["integer"], lambda n: [str(n)]),
        (["bigint"], lambda n: [str(7 * n - 20)]),
        (["text"], lambda n: [f"'k''{n}'"]),
        (["uuid"], lambda n: [f"'{n * 7919 % 1009:032x}'"]),
        (["smallint", "timestamptz"], lambda n: [str(n % 3), f"'{2000 + n}-01-01 00:00Z'"]),
    ],
}
NAMES = ["plain", "Order", "odd %s :name"]
ROWS = 12


def engine_for(url):
    engine = create_engine(url)
    if engine.name == "sqlite":
        event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA foreign_keys = ON"))
    return engine


def run_sql(connection, sql):
    return connection.execute(text(sql.replace(":", "\\:")))


def dump(connection):
    """Every row of the app's tables, exactly as it is stored. On SQLite, in its order too."""
    found = {}
    for name in inspect(connection).get_table_names():
        if connection.dialect.name == "postgresql":
            rows = run_sql(connection, f'SELECT ROW(t.*)::text FROM "{name}" AS t').scalars()
            found[name] = sorted(rows)
        elif not name.startswith("corral_"):
            rows = run_sql(connection, f'SELECT * FROM "{name}" NOT INDEXED')
            found[name] = [repr(row) for row in rows]
    return found


def unordered(dumped):
    return {name: sorted(rows) for name, rows in dumped.items()}


@dataclass
class Shape:
    name: str
    key_types: list
    key_of: object
    payload: dict
    links: list = field(default_factory=list)
    """For each foreign key: its columns, the parent, and whether it refers to the parent's code."""

    @property
    def key(self):
        return [f"k{at}" for at in range(len(self.key_types))]

    @property
    def columns(self):
        linking = [name for columns, _, _ in self.links for name in columns]
        return [*self.key, "n", "code", "note", *self.payload, *linking]

    def clause(self, suffix=""):
        return table(self.name + suffix, *map(column, self.columns))

    def is_row(self, number):
        pairs = zip(self.key, self.key_of(number), strict=True)
        return literal_column("(" + " AND ".join(f"{k} = {value}" for k, value in pairs) + ")")


class World:
    """Three tables that refer to each other and to themselves, each with an empty twin."""

    def __init__(self, engine, seed):
        self.engine, self.random = engine, random.Random(seed)
        self._types, self._numbers = TYPES[engine.name], itertools.count(100)
        self.shapes = []
        with engine.begin() as connection:
            self._clear(connection)
            for name in NAMES:
                self._create(connection, name)

    def _clear(self, connection):
        for name in reversed(NAMES):
            run_sql(connection, f'DROP TABLE IF EXISTS "{name} twin"')
            run_sql(connection, f'DROP TABLE IF EXISTS "{name}"')
        if self.engine.name == "postgresql":
            run_sql(connection, "DROP TYPE IF EXISTS mood, pair")
            run_sql(connection, "CREATE TYPE mood AS ENUM ('good', 'so so')")
            run_sql(connection, "CREATE TYPE pair AS (a int, b text)")

    def _create(self, connection, name):
        pick = self.random
        payload = {f"v{at}": kind for at, kind in enumerate(pick.sample(sorted(self._types), 5))}
        shape = Shape(name, *pick.choice(KEYS[self.engine.name]), payload)
        self.shapes.append(shape)
        columns = [*map("{} {} NOT NULL".format, shape.key, shape.key_types), "n INT", "code INT"]
        columns += ["note TEXT", *(f"{each} {kind}" for each, kind in payload.items())]
        key, constraints = f"PRIMARY KEY ({', '.join(shape.key)})", ["UNIQUE (code)"]
        for number in range(pick.randint(len(self.shapes) > 1, 2)):
            parent, by_code = pick.choice(self.shapes), pick.random() < 0.25
            types = ["INT"] if by_code else parent.key_types
            names = [f"f{number}_{at}" for at in range(len(types))]
            columns += map("{} {}".format, names, types)
            action = pick.choice(["CASCADE", "CASCADE", "SET NULL", "NO ACTION"])
            constraints.append(
                f'FOREIGN KEY ({", ".join(names)}) REFERENCES "{parent.name}" '
                f"({'code' if by_code else ', '.join(parent.key)}) "
                f"ON DELETE {action} ON UPDATE {action}"
            )
            shape.links.append((names, parent, by_code))
        run_sql(connection, f'CREATE TABLE "{name} twin" ({", ".join([*columns, key])})')
        columns.append("twice INT GENERATED ALWAYS AS (n * 2) STORED")
        run_sql(connection, f'CREATE TABLE "{name}" ({", ".join([*columns, key, *constraints])})')
        for number in range(ROWS):
            connection.execute(self.insertion(shape, number, range(number + 1)))

    def value(self, kind):
        return literal_column(self.random.choice([*self._types[kind], "NULL"]).replace("%s", "%"))

    def insertion(self, shape, number, parents):
        """An INSERT of the row `number`, which refers to rows with the numbers in `parents`."""
        values = dict(zip(shape.key, shape.key_of(number), strict=True))
        values |= {"n": str(self.random.randrange(10)), "code": str(number)}
        for names, parent, by_code in shape.links:
            if self.random.random() < 0.7:
                chosen = self.random.choice(parents)
                values |= zip(
                    names, [str(chosen)] if by_code else parent.key_of(chosen), strict=True
                )
        values = {name: literal_column(sql) for name, sql in values.items()}
        values |= {name: self.value(kind) for name, kind in shape.payload.items()}
        return insert(shape.clause()).values(values)

    def _condition(self, rows):
        pick, twin = self.random, rows.alias()
        other = pick.choice(self.shapes).clause().alias()
        return pick.choice(
            [
                [],
                [rows.c.n > pick.randrange(9)],
                [rows.c.code % 3 == pick.randrange(3), rows.c.n < 8],
                [text("n < 3 OR code = 7")],
                [text("n < 3 OR code = 7"), rows.c.code > 1],
                [rows.c.n >= select(func.avg(twin.c.n)).scalar_subquery()],
                [rows.c.code.not_in(select(func.min(twin.c.code)).group_by(twin.c.n))],
                [exists().where(twin.c.note.is_(None), twin.c.k0 == rows.c.k0)],
                [rows.c.code.in_(select(other.c.n)), rows.c.n != 4],
                [rows.c[list(rows.c.keys())[-1]].is_not(None)],
            ]
        )

    def _new_values(self, shape, rows):
        pick = self.random
        values = {
            name: self.value(shape.payload[name]) for name in pick.sample([*shape.payload], 2)
        }
        extras = [{}, {"n": rows.c.n + 3}, {"n": 9 - rows.c.n}, {"code": rows.c.code + 1000}]
        return values | pick.choice([*extras, {"code": rows.c.code - 1}])

    def statement(self):
        shape = self.random.choice(self.shapes)
        rows = shape.clause()
        where = self._condition(rows)
        verb = self.random.choice(["update", "update", "delete", "delete", "copy"])
        if verb == "update":
            return update(rows).where(*where).values(self._new_values(shape, rows))
        if verb == "delete":
            return delete(rows).where(*where)
        return insert(shape.clause(" twin")).from_select(shape.columns, select(rows).where(*where))

    def item(self):
        """What one call of a handler executes. Many items add to one row of the first table."""
        pick, statements = self.random, []
        for _ in range(pick.randint(1, 3)):
            shape = pick.choice(self.shapes)
            rows, one = shape.clause(), shape.is_row(pick.randrange(ROWS))
            first = self.shapes[0].clause()
            statements.append(
                pick.choice(
                    [
                        update(rows).where(one).values(self._new_values(shape, rows)),
                        delete(rows).where(one),
                        self.insertion(shape, next(self._numbers), [0, 1, 2, 100, 101]),
                        update(first).where(self.shapes[0].is_row(0)).values(n=first.c.n + 1),
                    ]
                )
            )
        return statements

    def app_writes(self):
        """Changes rows as the app might. Gives a query that shows each change, with its result."""
        proofs = []
        for _ in range(14):
            shape, number = self.random.choice(self.shapes), next(self._numbers)
            rows, mark = shape.clause(), self.random.choice(["n", "note", None])
            if mark:
                which = shape.is_row(self.random.choice([*range(ROWS), 0, 0, 0, 100, 101, 102]))
                write = update(rows).where(which).values({mark: literal_column(f"{number}0")})
                shown = [rows.c[mark]]
            else:
                which = shape.is_row(number)
                write = self.insertion(shape, number, [0, 1, 100, 101, 102, 103])
                exact = "{}" if self.engine.name == "sqlite" else "CAST({} AS text)"
                shown = [literal_column(exact.format(name)) for name in shape.columns]
            with self.engine.connect() as connection:
                try:
                    connection.execute(write)
                    connection.commit()
                except IntegrityError:
                    continue
            proofs.append(select(*shown).select_from(rows).where(which))
        with self.engine.connect() as connection:
            return [(each, found) for each in proofs if (found := connection.execute(each).all())]

    def dump(self):
        with self.engine.connect() as connection:
            return dump(connection)
