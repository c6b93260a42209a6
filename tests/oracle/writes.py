"""Random writes to single rows of a world: a handler's items, and the app's writes after a run."""

import itertools

from sqlalchemy import delete, insert, literal_column, update
from sqlalchemy.exc import DBAPIError

from tests.bulk.worlds import run_sql
from tests.oracle.statements import Statements, raw, shown
from tests.oracle.worlds import ROWS

SETTINGS = [
    *("DateStyle = 'SQL, DMY'", "TimeZone = 'Asia/Kolkata'", "IntervalStyle = sql_standard"),
    *("bytea_output = escape", "extra_float_digits = -3"),
]
_BETWEEN = raw("-- Another row takes its key.")


def _insertion(shape, values):
    literal = {name: literal_column(sql.replace("%s", "%")) for name, sql in values.items()}
    return insert(shape.clause()).values(literal)


class Items:
    """The items of a handler. They keep returning to a few rows, and to those that they add."""

    def __init__(self, world, count):
        self.world, self.pick = world, world.random
        self._new, self._favourites = itertools.count(100), self.pick.sample(range(ROWS), 2)
        self._added = {shape: [] for shape in world.shapes}
        self.steps = [self._item() for _ in range(count)]
        for number, steps in enumerate(self.steps):
            said = (each.__doc__ if callable(each) else shown(world, each) for each in steps)
            world.work.append(f"-- Item {number}:\n" + "\n".join(said))

    def perform(self, session, item):
        """Yields at its end, and between deleting a row and adding another with that key."""
        for step in self.steps[item]:
            if step is _BETWEEN:
                yield
            else:
                step(session) if callable(step) else session.execute(step)
        yield

    def _item(self):
        steps = [step for _ in range(self.pick.choice([1, 1, 2, 3])) for step in self._steps()]
        if "settings" in self.world.hazards:
            steps.insert(0, raw(f"SET LOCAL {self.pick.choice(SETTINGS)}"))
        return steps

    def _number(self, shape):
        return self.pick.choice([*range(ROWS), *self._favourites * 6, *self._added[shape] * 5])

    def _insert(self, shape, number):
        values = self.world.row(shape, number, range(ROWS))
        for link in shape.links:
            if self._added[link.parent] and self.pick.random() < 0.6:
                values |= self.world.reference(link, self.pick.choice(self._added[link.parent]))
        self._added[shape].append(number)
        return _insertion(shape, values)

    def _steps(self):
        pick, world = self.pick, self.world
        shape = pick.choice([world.subject] * 3 + world.shapes)
        rows, number = shape.clause(), self._number(shape)
        if shape.members and pick.random() < 0.3:
            rows = shape.clause(pick.choice(shape.members))
        changing, one = update(rows), raw(shape.is_row(number))
        way = pick.choice(["update", "add", "insert", "delete"] * 4 + ["replace", "swap"])
        if way == "update":
            return [changing.where(one).values(Statements(world).plain_values(shape, rows))]
        if way == "add" and shape.model:

            def add(session):
                for each in session.query(shape.model).filter(one):
                    each.n += 1
                session.flush()
                session.expunge_all()

            add.__doc__ = f"-- The ORM adds 1 to n of {shape.name} where {one}"
            return [add]
        if way == "add":
            return [changing.where(one).values(n=rows.c.n + 1)]
        if way == "insert":
            return [self._insert(shape, next(self._new))]
        if way == "swap":
            first, second = pick.sample(range(ROWS), 2)
            moves = [(first, -99), (second, first), (-99, second)]
            return [changing.where(rows.c.code == old).values(code=new) for old, new in moves]
        if way == "replace" and not shape.model:
            return [delete(rows).where(one), _BETWEEN, self._insert(shape, number)]
        return [delete(rows).where(one)]


def write_as_the_app(world, touched, added):
    """Commits a few writes, most of them to the rows in `touched`, by shape and number.

    `touched` gives the values that the run wrote to n in each, since the app may return to one.
    Rows that the run added, or wrote more than once, are where an undo is most easily wrong.
    """
    pick, new = world.random, itertools.count(200)
    likely = [*touched, *added * 4, *[row for row in touched if len(touched[row]) > 1] * 8]
    world.work.append("-- The app:")
    for _ in range(pick.randint(1, 6)):
        anywhere = pick.choice(world.shapes), pick.randrange(ROWS)
        shape, number = pick.choice(likely) if likely and pick.random() < 0.85 else anywhere
        rows, one = shape.clause(), raw(shape.is_row(number))
        children = [(c, link) for c in world.shapes for link in c.links if link.parent is shape]
        hidden = {"hidden": str(pick.choice([0, 1, 1]) if world.role else 0)}
        adopting = ["child"] * (8 if (shape, number) in added else 2) * bool(children)
        way = pick.choice(["update"] * 4 + ["delete", "insert", *adopting])
        if way == "update":
            former = {"n": int(pick.choice(touched.get((shape, number)) or ["5"]))}
            ways = [former, former, {"luck": next(new)}, *[{"hidden": 1}] * bool(world.role)]
            values = pick.choice([*ways, Statements(world).plain_values(shape, rows)])
            versioned = {"version": rows.c.version + 1} if shape.model else {}
            write = update(rows).where(one).values(values | versioned)
        elif way == "child":
            child, link = pick.choice(children)
            values = world.row(child, next(new), range(ROWS)) | world.reference(link, number)
            write = _insertion(child, values | hidden)
        elif way == "insert":
            values = world.row(shape, number, range(ROWS)) | {"luck": str(next(new))}
            write = _insertion(shape, values | hidden)
        else:
            write = delete(rows).where(one)
        with world.transaction() as connection:
            try:
                connection.execute(write)
                run_sql(connection, "COMMIT")
            except DBAPIError:
                continue
        world.work.append(shown(world, write))
