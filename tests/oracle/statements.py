"""Random statements on a world. Most have one part that is out of the ordinary, or none."""

from sqlalchemy import column, delete, exists, func, literal_column, select, text, update
from sqlalchemy.dialects import postgresql, sqlite


def raw(sql):
    return text(sql.replace(":", "\\:"))


def shown(world, statement):
    sql = statement.compile(world.engine)
    return f"{' '.join(str(sql).split())} {sql.params or ''}".replace("%%", "%")


class Statements:
    def __init__(self, world):
        self.world, self.pick = world, world.random
        self.insert = (postgresql if world.on_postgres else sqlite).insert
        self.shift = 0
        """What the last statement, if it was a copy, added to the number of each row."""

    def draw(self, ordinary=False):
        pick, world = self.pick, self.world
        self.shape = shape = pick.choice([world.subject] * 9 + world.shapes)
        self.target = shape.clause(pick.choice([shape.name] * 2 + shape.members))
        self.odd = pick.choice(
            [None] if ordinary else [None, "condition", "value", "value", "join"]
        )
        self.shift = 0
        verbs = (
            [self._update] * 3 + [self._delete] * 2 + [self._copy] * 3 * (shape is world.subject)
        )
        statement = pick.choice(verbs)()
        world.send()
        return statement

    def _update(self):
        pick, rows = self.pick, self.target
        values = self.plain_values(self.shape, rows)
        where = self._condition(rows)
        if self.odd == "value":
            values |= self._odd_value(rows)
        elif self.odd == "join":
            other = self._partner()
            where.append(other.c.code == rows.c.code - pick.randrange(2))
            values["n"] = rows.c.n + other.c.n
        elif self.world.on_postgres and pick.random() < 0.1:
            values["note"] = literal_column("DEFAULT")
        return update(rows).where(*where).values(values)

    def _delete(self):
        rows = self.target
        if self.odd == "join" and self.world.on_postgres:
            other = self._partner()
            return delete(rows).where(other.c.code == rows.c.code - 1, other.c.n > 2)
        self.odd = self.odd and "condition"
        return delete(rows).where(*self._condition(rows))

    def _copy(self):
        pick, shape, target = self.pick, self.shape, self.target
        twin = shape.clause(self.world.twin)
        ways = ["in", "in", "out", "upsert"] + ["shift"] * 2 * (shape.kind.of(7) == ["7"])
        way = pick.choice(ways)
        source = target if way in ("out", "shift") else twin
        target = twin if way == "out" else pick.choice([target, shape.clause()])
        if way == "shift":
            target, self.shift = shape.clause(), pick.choice([1, 1, 30])
        values, where = {name: source.c[name] for name in shape.columns}, self._condition(source)
        if way == "shift":
            values |= {name: source.c[name] + self.shift for name in ("k0", "tag")}
            values["code"] = source.c.code + 30
        elif way == "in":
            where.append(source.c.tag >= 20)
        if target.name in shape.members and not shape.unique_code:
            rest = shape.members.index(target.name)
            fits = f"satisfies_hash_partition('\"{shape.name}\"'::regclass, 2, {rest}, k0)"
            where.append(raw(fits.replace("k0", f'"{source.name}".k0')))
        if self.odd == "value":
            values |= self._odd_value(source)
        elif self.odd == "join":
            other = self._partner()
            where.append(other.c.code == source.c.code % 12)
            values["n"] = other.c.n
        query = select(*(each.label(name) for name, each in values.items()))
        copy = self.insert(target).from_select(list(values), query.where(text("true"), *where))
        if way == "in" and pick.random() < 0.7:
            return copy
        if pick.random() < 0.3 or shape.kind.types == ["TEXT COLLATE NOCASE"]:
            return copy.on_conflict_do_nothing()
        n = pick.choice([copy.excluded.n, target.c.n + copy.excluded.n, None])
        n = target.c.n + self._total() if n is None else n
        return copy.on_conflict_do_update(index_elements=shape.key, set_={"n": n})

    def plain_values(self, shape, rows):
        pick = self.pick
        values = {
            name: literal_column(self.world.value(shape.payload[name]).replace("%s", "%"))
            for name in pick.sample([*shape.payload], pick.randint(1, 2))
        }
        n = [{"n": rows.c.n + 3}, {"n": rows.c.n + 1}, {"n": 9 - rows.c.n}]
        notes = [{"note": func.upper(rows.c.note)}, {"note": literal_column("'New'")}]
        codes = [{"code": rows.c.code + 1000}, {"code": rows.c.code - 1}]
        return values | pick.choice([{}, *n, *n, *notes, *codes])

    def _read(self):
        """A table for a subquery to read: as often as not, one that holds the rows written."""
        shape = self.pick.choice([self.shape] * 2 + self.world.shapes)
        return shape.clause(self.pick.choice([shape.name, *shape.members]))

    def _partner(self):
        """Something to join, with one row for each code, so that the join has one result."""
        shape = self.pick.choice(self.world.shapes)
        rows = shape.clause().alias()
        if not shape.members and self.pick.random() < 0.5:
            return rows
        grouped = select(rows.c.code, func.max(rows.c.n).label("n")).group_by(rows.c.code)
        return grouped.cte() if self.pick.random() < 0.5 else grouped.subquery()

    def _view(self, query):
        name = f"v{len(self.world.script)}"
        self.world.ddl(f"CREATE VIEW {name} AS {query}")
        if self.world.role:
            self.world.ddl(f"GRANT SELECT ON {name} TO {self.world.role}")
        return name

    def _function(self, query):
        """A function of `x` that gives the result of `query`."""
        name = f"f{len(self.world.script)}"
        body = self.pick.choice(
            [
                f"LANGUAGE sql AS $$ {query} $$",
                f"LANGUAGE sql RETURN ({query})",
                f"LANGUAGE plpgsql AS $$ BEGIN RETURN ({query}); END $$",
                f"LANGUAGE plpgsql AS $$ BEGIN EXECUTE $q$ {query} $q$ INTO x USING x;"
                " RETURN x; END $$",
            ]
        )
        kind = self.pick.choice(["STABLE", "VOLATILE"] if "FROM" in query else ["STABLE"])
        self.world.ddl(f"CREATE FUNCTION {name}(x int) RETURNS int {kind} {body}")
        return getattr(func, name)

    def _total(self, rows=None):
        """A number that is read from a table, in any of the ways that may hide the reading."""
        pick, read = self.pick, self._read()
        other, total = read.alias(), "coalesce(sum(n), 0) % 97"
        query = f'SELECT CAST({total} AS int) AS n FROM "{read.name}"'
        ways = ["subquery", "text", "view", "nested view", "cte"]
        ways += ["correlated"] * 2 * (rows is not None)
        way = pick.choice(ways + ["function", "nested function"] * 2 * self.world.on_postgres)
        if way == "subquery":
            return select(func.coalesce(func.max(other.c.n), 0)).scalar_subquery()
        if way == "correlated":
            below = select(func.coalesce(func.max(other.c.n), 0))
            return below.where(other.c.tag == rows.c.tag - pick.choice([1, 4])).scalar_subquery()
        if way == "cte":
            made = select(func.count().label("n")).where(other.c.n > 4).cte()
            return select(made.c.n).scalar_subquery()
        if "view" in way:
            for _ in way.split():
                query = f"SELECT n FROM {self._view(query)}"
        if "function" not in way:
            return raw(query).columns(column("n")).scalar_subquery()
        function = self._function(query)
        if way == "nested function":
            function = self._function(f"SELECT {function().name}($1)")
        return function(1 if rows is None else rows.c.n)

    def _odd_value(self, rows):
        pick, on_postgres = self.pick, self.world.on_postgres
        chance = pick.random()
        if chance < 0.2:
            once = pick.choice([func.random(), *[func.nextval("tickets")] * on_postgres])
            made = select(once.label("luck")).cte()
            ways = [once, select(once).scalar_subquery(), select(made.c.luck).scalar_subquery()]
            return {"luck": pick.choice(ways)}
        if chance < 0.3 and on_postgres:
            return {"n": self._function("SELECT $1 * 2 + 1")(rows.c.n)}
        return {"n": rows.c.n + self._total(rows)}

    def _condition(self, rows):
        pick, name = self.pick, f'"{rows.name}"'
        if self.odd != "condition":
            either = raw(f"({name}.n < 3 OR {name}.code = 7)" if self.odd else "n < 3 OR code = 7")
            return pick.choice(
                [
                    *([[]] * 2),
                    [rows.c.n > pick.randrange(6)],
                    [rows.c.code % 3 != pick.randrange(3), rows.c.n < 8],
                    [either],
                    [either, rows.c.code > 1],
                    [rows.c[self.shape.columns[-1]].is_not(None)],
                ]
            )
        if pick.random() < 0.5:
            return [(rows.c.tag + self._total(rows)) % 3 != 0]
        read = self._read()
        other = read.alias()
        sample = f'SELECT tag FROM "{read.name}" TABLESAMPLE BERNOULLI (60) REPEATABLE (1)'
        return pick.choice(
            [
                [rows.c.n >= select(func.avg(other.c.n)).scalar_subquery()],
                [rows.c.code.not_in(select(func.min(other.c.code)).group_by(other.c.n))],
                [exists().where(other.c.note.is_not(None), other.c.tag == rows.c.tag - 1)],
                [rows.c.code.in_(select(other.c.n)), rows.c.n != 4],
                [rows.c.tag.in_(select(other.c.tag).order_by(other.c.n, other.c.tag).limit(5))],
                *[[raw(f"tag IN ({sample})")]] * self.world.on_postgres,
            ]
        )
