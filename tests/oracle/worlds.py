"""Random schemas with their rows, for the oracles of statements and of undo.

A world has three tables that refer to each other and to themselves. One is its subject, which
bears the hazards and most of the work. The subject's twin has the same columns and no hazard.
"""

import contextlib
import random
from dataclasses import dataclass, field

from sqlalchemy import column, table

from tests.bulk.worlds import run_sql
from tests.oracle import hazards, states
from tests.oracle.triggers import ROLE
from tests.oracle.values import CASED, INTEGER, KEYS, TEXT, TYPES, Key

NAMES = ["plain", "Order", "odd %s :name"]
ROWS = 12
TWINS_ROWS = [2, 3, 5, 8, *range(20, 26)]


@dataclass
class Link:
    """A foreign key."""

    columns: list
    parent: "Shape"
    by_code: bool

    @property
    def targets(self):
        return ["code"] if self.by_code else self.parent.key


@dataclass(eq=False)
class Shape:
    """A table. Its column `tag` holds the number of the row."""

    name: str
    kind: Key
    payload: dict
    unique_code: bool = True
    links: list = field(default_factory=list)
    members: list = field(default_factory=list)
    """The names of its partitions, or of the table that inherits from it."""
    extras: list = field(default_factory=list)
    """The columns that fill themselves."""
    model: type | None = None

    @property
    def key(self):
        return [f"k{at}" for at in range(len(self.kind.types))]

    @property
    def columns(self):
        linking = [name for link in self.links for name in link.columns]
        return [*self.key, "tag", "n", "code", "note", "luck", "hidden", *self.payload, *linking]

    def clause(self, name=None):
        if self.model and name in (None, self.name):
            return self.model.__table__
        return table(name or self.name, *map(column, self.columns))

    def is_row(self, number):
        return " AND ".join(map("{} = {}".format, self.key, self.kind.of(number)))


class World:
    def __init__(self, engine, seed):
        self.engine, self.seed, self.random = engine, seed, random.Random(seed)
        self.on_postgres = engine.name == "postgresql"
        self.hazards = hazards.draw(self.random, engine.name)
        self.script, self.shapes, self.work = [], [], []
        self.in_step = []
        """Queries that find no row while the counters that triggers keep are right."""
        self.tallies = []
        """The tables in which triggers keep a total."""
        self.logs = []
        """The tables to which triggers and rules add rows."""
        self.role = ROLE if "row security" in self.hazards else None
        self._sent = 0

    @contextlib.contextmanager
    def built(self):
        """Replaces the database's tables. An error inside the block is told the whole story."""
        try:
            self._clear()
            self._build()
            yield self
        except Exception as error:
            hazards = f"-- Hazards: {', '.join(self.hazards) or 'none'}"
            error.add_note("\n".join([hazards, *(f"{each};" for each in self.script), *self.work]))
            raise
        finally:
            for shape in self.shapes:
                if shape.model:
                    shape.model.registry.dispose()

    def ddl(self, *statements):
        self.script += statements

    def send(self):
        """Executes the part of the script that is new."""
        waiting, self._sent = self.script[self._sent :], len(self.script)
        if waiting:
            self._execute(waiting)

    def _execute(self, statements):
        script = ";\n".join(statements)
        with self.engine.begin() as connection:
            if self.on_postgres:
                run_sql(connection, script)
            else:
                connection.connection.executescript(f"BEGIN; {script}; COMMIT")

    @contextlib.contextmanager
    def transaction(self):
        """It is rolled back unless the block commits it."""
        with self.engine.connect() as connection:
            if not self.on_postgres:
                run_sql(connection, "BEGIN IMMEDIATE")
            yield connection

    def shape_of(self, name):
        """None for the twin."""
        return next((each for each in self.shapes if name in (each.name, *each.members)), None)

    def state(self):
        with self.engine.connect() as connection:
            return states.read(self, connection)

    def _clear(self):
        if self.on_postgres:
            return self._execute(["DROP SCHEMA public CASCADE", "CREATE SCHEMA public"])
        with self.engine.connect() as connection:
            found = run_sql(
                connection,
                "SELECT type, name FROM sqlite_master WHERE type IN ('table', 'view')"
                " AND name NOT LIKE 'corral%' AND name NOT LIKE 'sqlite%'",
            ).all()
            drops = "".join(f'DROP {kind} "{name}";' for kind, name in found)
            connection.connection.executescript(
                f"PRAGMA foreign_keys = OFF; BEGIN; {drops} COMMIT; PRAGMA foreign_keys = ON"
            )

    def _build(self):
        if self.on_postgres:
            self.ddl(
                "CREATE TYPE mood AS ENUM ('good', 'so so')",
                "CREATE TYPE pair AS (a int, b text)",
                "CREATE SEQUENCE tickets",
                "SET CONSTRAINTS ALL IMMEDIATE",  # A pending check would stop ALTER TABLE.
            )
        needs_child = bool(hazards.HIDE_CHILDREN.intersection(self.hazards))
        chosen = self.random.choice([0, 1] if needs_child else [0, 1, 1, 2])
        for at, name in enumerate(self.random.sample(NAMES, 3)):
            parent = self.shapes[chosen] if needs_child and at == 2 else None
            self._create(name, self.hazards if at == chosen else (), parent)
        self.subject = self.shapes[chosen]
        self.twin = f"{self.subject.name} twin"
        for name in self.hazards:
            hazards.add(self, name)
        if self.role:
            self.ddl(
                f"GRANT USAGE ON SCHEMA public TO {ROLE}",
                f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {ROLE}",
                f"GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO {ROLE}",
            )
        self.send()
        if self.on_postgres:
            self._execute([states.reader(self)])

    def _create(self, name, has, parent):
        pick, types = self.random, TYPES[self.engine.name]
        payload = {f"v{at}": kind for at, kind in enumerate(pick.sample(sorted(types), 4))}
        kind, collated = pick.choice([INTEGER, *KEYS[self.engine.name]]), ""
        if "collation" in has:
            collated = hazards.caseless(self)
            kind = TEXT._replace(types=[f"TEXT {collated}"])
        if "key with its own collation" in has:
            kind = CASED
        if "model" in has:  # No app has two models for one name, one after the other.
            name += f" {self.seed}"
        shape = Shape(name, kind, payload, unique_code="partitions" not in has, extras=["twice"])
        self.shapes.append(shape)
        columns = [*map("{} {} NOT NULL".format, shape.key, kind.types), "tag INT", "n INT"]
        columns += ["code INT", f"note TEXT {collated}", "luck FLOAT", "hidden INT DEFAULT 0"]
        columns += map("{} {}".format, payload, payload.values())
        key = f"PRIMARY KEY ({', '.join(shape.key)}{' COLLATE BINARY' * (kind is CASED)})"
        constraints = [f"UNIQUE (code){' ON CONFLICT REPLACE' * ('replace' in has)}"]
        constraints = constraints * shape.unique_code + self._link(shape, columns, parent)
        if has is self.hazards:
            self.ddl(f'CREATE TABLE "{name} twin" ({", ".join([*columns, key])})')
        stored = "STORED" if self.on_postgres else pick.choice(["STORED", "VIRTUAL"])
        columns.append(f"twice INT GENERATED ALWAYS AS (n * 2) {stored}")
        self.ddl(
            f'CREATE TABLE "{name}" ({", ".join([*columns, key, *constraints])})'
            + " PARTITION BY HASH (k0)" * ("partitions" in has)
            + " WITHOUT ROWID" * ("no rowid" in has)
        )
        if "partitions" in has:
            shape.members = [f"{name} {rest}" for rest in range(2)]
            for rest, member in enumerate(shape.members):
                bounds = f"FOR VALUES WITH (MODULUS 2, REMAINDER {rest})"
                self.ddl(f'CREATE TABLE "{member}" PARTITION OF "{name}" {bounds}')
        self.fill(shape, name, range(ROWS))
        if has is self.hazards:
            self.fill(shape, f"{name} twin", TWINS_ROWS)

    def _link(self, shape, columns, first_parent):
        pick, constraints = self.random, []
        for number in range(pick.choice([0, 0, 0, 1] if len(self.shapes) == 1 else [1, 1, 1, 2])):
            parent = pick.choice([*self.shapes[:-1] * 3, shape])
            parent = first_parent if first_parent and not number else parent
            by_code = parent.kind is CASED or pick.random() < 0.25
            if by_code and not parent.unique_code:
                continue
            types = ["INT"] if by_code else parent.kind.types
            link = Link([f"f{number}_{at}" for at in range(len(types))], parent, by_code)
            columns += map("{} {}".format, link.columns, types)
            action = pick.choice(["CASCADE", "CASCADE", "CASCADE", "SET NULL", "NO ACTION"])
            constraints.append(
                f'FOREIGN KEY ({", ".join(link.columns)}) REFERENCES "{parent.name}" '
                f"({', '.join(link.targets)}) ON DELETE {action} ON UPDATE {action}"
                + " DEFERRABLE INITIALLY DEFERRED"
                * ("deferred keys" in self.hazards)
            )
            shape.links.append(link)
        return constraints

    def fill(self, shape, name, numbers, **given):
        rows = (self.row(shape, each, range(min(each + 1, ROWS))) | given for each in numbers)
        listed = ", ".join(f"({', '.join(row.values())})" for row in rows)
        self.ddl(f'INSERT INTO "{name}" ({", ".join(shape.columns)}) VALUES {listed}')

    def value(self, kind):
        return self.random.choice([*TYPES[self.engine.name][kind], "NULL"])

    def row(self, shape, number, parents):
        """The values of the row `number`, which refers to rows with the numbers in `parents`."""
        pick, values = self.random, dict.fromkeys(shape.columns, "NULL")
        values |= zip(shape.key, shape.kind.of(number), strict=True)
        values |= {"tag": str(number), "n": str(pick.randrange(10)), "code": str(number)}
        values |= {"note": pick.choice(["NULL", "'a'", "'A'", "'Bc'"]), "hidden": "0"}
        for link in shape.links:
            if pick.random() < 0.7:
                parent = pick.choice(parents)
                # SQLite ignores the collation when a new row refers to itself.
                values |= self.reference(link, parent, exact=parent == number)
        return values | {name: self.value(kind) for name, kind in shape.payload.items()}

    def reference(self, link, number, exact=False):
        key = [str(number)] if link.by_code else link.parent.kind.of(number)
        if "COLLATE" in link.parent.kind.types[0] and self.random.random() < 0.5 and not exact:
            key = [each.upper() for each in key]
        return dict(zip(link.columns, key, strict=True))
